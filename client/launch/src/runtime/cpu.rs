//! The CPU as a device. Its memory is the host's, and a launch has ended when it returns.
#![allow(unsafe_code)]

use super::{
    file::File,
    table::{Workgroups, at, at_mut},
    tensor::Allocation,
    threads,
};
use crate::{
    Error, Result,
    device::{Device, Memory, Work},
    product,
};
use std::{collections::BTreeMap, sync::Arc};

pub struct Cpu {
    file: Arc<File>,
    kernels: Vec<usize>,
    threads: usize,
    allocations: BTreeMap<Memory, Allocation>,
}

impl Cpu {
    pub fn new(file: &Arc<File>, threads: usize) -> Result<Cpu> {
        let kernels =
            file.manifest().kernels.iter().map(|kernel| file.address(&kernel.name)).collect::<Result<_>>()?;
        Ok(Cpu { file: file.clone(), kernels, threads, allocations: BTreeMap::new() })
    }
}

impl Device for Cpu {
    fn allocate(&mut self, bytes: usize) -> Result<Memory> {
        let allocation = Allocation::new(bytes)?;
        Ok(self.allocations.entry(allocation.address()).or_insert(allocation).address())
    }

    fn free(&mut self, memory: Memory) {
        self.allocations.remove(&memory);
    }

    fn take(&mut self, memory: Memory) -> Option<Allocation> {
        self.allocations.remove(&memory)
    }

    fn write(&mut self, memory: Memory, bytes: &[u8]) -> Result<()> {
        // SAFETY: here and below, callers keep within the memory, and no kernel is running.
        unsafe { at_mut(memory, bytes.len()) }.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as above.
        bytes.copy_from_slice(unsafe { at(memory + offset as u64, bytes.len()) });
        Ok(())
    }

    fn copy(&mut self, to: Memory, from: Memory, bytes: usize) -> Result<()> {
        // SAFETY: as above.
        self.write(to, unsafe { at(from, bytes) })
    }

    fn launch(&mut self, work: &Work) -> Result<()> {
        let total = i64::try_from(product(work.grid)).map_err(|_| Error::code("a grid is too large"))? as u64;
        let (workgroups, kernel) =
            (Workgroups { file: &self.file, failure: Default::default() }, self.kernels[work.kernel]);
        let [x, y, _] = work.grid.map(u64::from);
        threads::each(total, self.threads, &|number| {
            let id = [number % x, number / x % y, number / x / y].map(|id| id as u32);
            let [constants, id, grid, size] =
                [work.constants, &id, &work.grid, &work.workgroup_size].map(|words| words.as_ptr() as usize);
            if workgroups.failure.get().is_none() {
                // SAFETY: this is the kernel ABI, and the program's own code has said what to pass.
                unsafe {
                    workgroups.run(kernel, [work.bindings.as_ptr() as usize, constants, id, grid, size])
                }
            }
        });
        workgroups.failure.into_inner().map_or(Ok(()), Err)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
