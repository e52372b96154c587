//! The memory of host code that the user wrote. It is all the host's. What `gpu.alloc` gave has a *mirror* on the device,
//! and is copied only when the other side has changed it. All other memory goes there and back for each launch.
#![allow(unsafe_code)]

use super::{
    pool::Block,
    session::{LAUNCH_HEAD, Session},
    table::{at, at_mut},
    tensor::Allocation,
};
use crate::{Error, Result};

pub struct Mirror {
    pub block: Block,
    bytes: usize,
    /// The side that has changed it since they were last equal.
    newer: Option<Side>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Host,
    Device,
}

/// In each, an address is the program's word that it has so many bytes there.
impl Session {
    pub fn allocate_memory(&mut self, bytes: usize) -> Result<u64> {
        let allocation = Allocation::new(bytes)?;
        Ok(self.memory.entry(allocation.address()).or_insert((allocation, bytes)).0.address())
    }

    pub fn free_memory(&mut self, address: u64) -> u64 {
        if let Some((_, bytes)) = self.memory.remove(&address) {
            let inside = self.mirrors.extract_if(address..address + bytes.max(1) as u64, |_, _| true);
            inside.for_each(|(_, mirror)| self.pool.put(mirror.block));
        }
        0
    }

    pub fn mirror(&mut self, address: u64, bytes: usize) -> Result<u64> {
        if !self.is_cpu && bytes > 0 {
            let block = self.pool.take(&mut *self.device, bytes)?;
            self.mirrors.insert(address, Mirror { block, bytes, newer: None });
        }
        Ok(0)
    }

    /// Brings the host's side of the mirror around `address` up to date.
    pub fn touch(&mut self, address: u64, will_write: bool) -> Result<u64> {
        let around = self.mirrors.range_mut(..=address).next_back();
        if let Some((&start, mirror)) =
            around.filter(|(start, mirror)| address < **start + mirror.bytes as u64)
        {
            if mirror.newer.take_if(|side| *side == Side::Device).is_some() {
                // SAFETY: see above.
                self.device.read(mirror.block.memory, 0, unsafe { at_mut(start, mirror.bytes) })?;
            }
            mirror.newer = mirror.newer.or(will_write.then_some(Side::Host));
        }
        Ok(0)
    }

    pub fn launch_on_memory(&mut self, kernel: usize, words: &[u64]) -> Result<u64> {
        let count = self.file.manifest().kernels[kernel].bindings.len();
        let ranges = words[LAUNCH_HEAD..][..2 * count].as_chunks::<2>().0;
        if self.is_cpu {
            return self.launch_with(
                kernel,
                words,
                &Vec::from_iter(ranges.iter().map(|[address, _]| *address)),
            );
        }
        // Views of one memref have one address, and so get one buffer.
        let mut sorted = ranges.to_vec();
        sorted.sort_by_key(|&[address, bytes]| (address, std::cmp::Reverse(bytes)));
        sorted.dedup_by_key(|[address, _]| *address);
        if sorted.windows(2).any(|pair| pair[0][0] + pair[0][1] > pair[1][0]) {
            return Err(Error::code("two memrefs of a launch overlap, and start at different addresses"));
        }
        let (mut memories, mut staged) = (Vec::new(), Vec::new());
        for &[address, bytes] in &sorted {
            memories.push(match self.mirrors.get_mut(&address) {
                Some(mirror) => {
                    if mirror.newer.replace(Side::Device) == Some(Side::Host) {
                        // SAFETY: see above.
                        self.device.write(mirror.block.memory, unsafe { at(address, mirror.bytes) })?;
                    }
                    mirror.block.memory
                }
                None => {
                    self.touch(address, true)?;
                    // SAFETY: see above.
                    let buffer = self.borrow(unsafe { at(address, bytes as usize) })?;
                    staged.push((buffer, address, bytes as usize));
                    self.memory_of(buffer)
                }
            });
        }
        let binding =
            |[address, _]: &[u64; 2]| memories[sorted.partition_point(|[other, _]| other < address)];
        self.launch_with(kernel, words, &Vec::from_iter(ranges.iter().map(binding)))?;
        for (buffer, address, bytes) in staged {
            let mut after = vec![0; bytes];
            self.read(buffer, 0, &mut after)?;
            self.release(buffer);
            // SAFETY: see above. A constant cannot be written to, and no kernel has changed it.
            unsafe {
                if at::<u8>(address, bytes) != after {
                    at_mut(address, bytes).copy_from_slice(&after)
                }
            }
        }
        Ok(0)
    }
}
