//! A device's memory that no tensor has just now. A call that is like the last allocates only its results.

use crate::{
    Result,
    device::{Device, Memory},
};

/// A small tensor does not take memory that is more than this many times its size, which a large one would then lack.
const MAX_WASTE: usize = 4;
const LEAST_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Block {
    pub memory: Memory,
    pub capacity: usize,
}

#[derive(Default)]
pub struct Pool {
    /// By capacity, each with whether this call has used it.
    spare: Vec<(Block, bool)>,
    /// The bytes that are taken, and the most that this call has had.
    taken: usize,
    peak: usize,
}

impl Pool {
    pub fn take(&mut self, device: &mut dyn Device, bytes: usize) -> Result<Block> {
        let bytes = bytes.max(LEAST_BYTES);
        let at = self.spare.partition_point(|(block, _)| block.capacity < bytes);
        let block = if self.spare.get(at).is_some_and(|(block, _)| block.capacity / MAX_WASTE <= bytes) {
            self.spare.remove(at).0
        } else {
            // A loop whose tensors grow would else keep one of each size.
            let used = self.spare.iter().filter(|(_, was_used)| *was_used).map(|(block, _)| block.capacity);
            if used.sum::<usize>() > 2 * self.peak {
                self.free(device, |_| true);
            }
            let memory = device.allocate(bytes).or_else(|_| {
                self.free(device, |_| true);
                device.allocate(bytes)
            });
            Block { memory: memory?, capacity: bytes }
        };
        self.taken += block.capacity;
        self.peak = self.peak.max(self.taken);
        Ok(block)
    }

    pub fn put(&mut self, block: Block) {
        self.taken -= block.capacity;
        // Before its equals, so that the next tensor gets the memory that is still in a cache.
        self.spare
            .insert(self.spare.partition_point(|(other, _)| other.capacity < block.capacity), (block, true));
    }

    /// Keeps only what the call has used.
    pub fn end_call(&mut self, device: &mut dyn Device) {
        self.free(device, |was_used| !was_used);
        self.spare.iter_mut().for_each(|(_, was_used)| *was_used = false);
        (self.taken, self.peak) = (0, 0);
    }

    fn free(&mut self, device: &mut dyn Device, goes: impl Fn(bool) -> bool) {
        self.spare
            .extract_if(.., |(_, was_used)| goes(*was_used))
            .for_each(|(block, _)| device.free(block.memory));
    }
}
