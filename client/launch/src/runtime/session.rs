//! A device with a program's constants on it, and all that one call at a time holds there. However the call ends,
//! nothing of it is left.

use super::{
    Dtype, Parameter, Tensor,
    file::File,
    mirrors::Mirror,
    pool::{Block, Pool},
    table,
    tensor::Allocation,
};
use crate::{
    Error, Result,
    cpu::STACK_BYTES,
    device::{Device, Memory, Work},
};
use corosensei::stack::DefaultStack;
use std::{collections::BTreeMap, sync::Arc};

/// A launch's words start with its grid, its workgroup size and its dynamic workgroup memory.
pub(super) const LAUNCH_HEAD: usize = 7;

pub struct Session {
    pub(super) device: Box<dyn Device>,
    pub(super) file: Arc<File>,
    pub(super) is_cpu: bool,
    pub(super) pool: Pool,
    /// The code runs on it, since the caller's may be small. A call has it meanwhile.
    stack: Option<DefaultStack>,
    /// A program knows a buffer by its place here. Its constants come first.
    buffers: Vec<Buffer>,
    unused_places: Vec<usize>,
    constants: usize,
    /// What the host's own code has allocated, by address and with its size.
    pub(super) memory: BTreeMap<u64, (Allocation, usize)>,
    pub(super) mirrors: BTreeMap<u64, Mirror>,
    /// The dtype and the rank of each, and then itself.
    results: Vec<(Dtype, usize, Option<Tensor>)>,
    pub(super) failure: Option<Error>,
    /// Only kept so that a launch need not allocate.
    bindings: Vec<Memory>,
    words: Vec<u32>,
}

struct Buffer {
    memory: Memory,
    bytes: usize,
    /// `None` for a constant, an argument that is used where it lies, and a buffer that is gone.
    capacity: Option<usize>,
    references: usize,
}

impl Session {
    pub fn new(file: &Arc<File>, mut device: Box<dyn Device>, is_cpu: bool) -> Result<Session> {
        let mut buffers = Vec::new();
        for constant in file.constants()? {
            let memory =
                if is_cpu { constant.as_ptr() as Memory } else { device.allocate(constant.len())? };
            if !is_cpu {
                device.write(memory, constant)?;
            }
            buffers.push(Buffer { memory, bytes: constant.len(), capacity: None, references: 1 });
        }
        let stack = DefaultStack::new(STACK_BYTES)
            .map_err(|error| Error::machine(format!("cannot allocate a stack: {error}")))?;
        Ok(Session {
            device,
            file: file.clone(),
            is_cpu,
            pool: Pool::default(),
            stack: Some(stack),
            constants: buffers.len(),
            buffers,
            unused_places: Vec::new(),
            memory: BTreeMap::new(),
            mirrors: BTreeMap::new(),
            results: Vec::new(),
            failure: None,
            bindings: Vec::new(),
            words: Vec::new(),
        })
    }

    pub fn call(&mut self, function: usize, arguments: &[u64], results: &[Parameter]) -> Result<Vec<Tensor>> {
        self.device.enter()?;
        self.results.extend(results.iter().map(|result| (result.dtypes[0], result.shape.len(), None)));
        let mut stack = self.stack.take().expect("calls take turns");
        corosensei::on_stack(&mut stack, || table::run(self, function, arguments));
        self.stack = Some(stack);
        let finished = self.device.finish();
        for Buffer { memory, capacity, .. } in self.buffers.drain(self.constants..) {
            if let Some(capacity) = capacity {
                self.pool.put(Block { memory, capacity });
            }
        }
        std::mem::take(&mut self.mirrors).into_values().for_each(|mirror| self.pool.put(mirror.block));
        self.pool.end_call(&mut *self.device);
        self.unused_places.clear();
        self.memory.clear();
        let results = Vec::from_iter(self.results.drain(..).filter_map(|(.., tensor)| tensor));
        self.failure.take().map_or(finished, Err).map(|()| results)
    }

    fn add(&mut self, memory: Memory, bytes: usize, capacity: Option<usize>) -> u64 {
        let buffer = Buffer { memory, bytes, capacity, references: 1 };
        let place = self.unused_places.pop().unwrap_or(self.buffers.len());
        match self.buffers.get_mut(place) {
            Some(unused) => *unused = buffer,
            None => self.buffers.push(buffer),
        }
        place as u64
    }

    pub(super) fn memory_of(&self, buffer: u64) -> Memory {
        self.buffers[buffer as usize].memory
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<u64> {
        let Block { memory, capacity } = self.pool.take(&mut *self.device, bytes)?;
        Ok(self.add(memory, bytes, Some(capacity)))
    }

    pub fn borrow(&mut self, bytes: &[u8]) -> Result<u64> {
        if self.is_cpu {
            return Ok(self.add(bytes.as_ptr() as Memory, bytes.len(), None));
        }
        let buffer = self.allocate(bytes.len())?;
        self.write(buffer, bytes)
    }

    pub fn retain(&mut self, buffer: u64) -> u64 {
        self.buffers[buffer as usize].references += 1;
        buffer
    }

    pub fn release(&mut self, buffer: u64) -> u64 {
        let Buffer { memory, capacity, references, .. } = &mut self.buffers[buffer as usize];
        if buffer as usize >= self.constants {
            *references -= 1;
            if *references == 0 {
                if let Some(capacity) = capacity.take() {
                    self.pool.put(Block { memory: *memory, capacity });
                }
                self.unused_places.push(buffer as usize);
            }
        }
        buffer
    }

    pub fn own(&mut self, buffer: u64) -> Result<u64> {
        let Buffer { memory, bytes, capacity, references } = self.buffers[buffer as usize];
        if capacity.is_some() && references == 1 {
            return Ok(buffer);
        }
        let copy = self.allocate(bytes)?;
        self.device.copy(self.memory_of(copy), memory, bytes)?;
        self.release(buffer);
        Ok(copy)
    }

    pub fn read(&mut self, buffer: u64, offset: usize, bytes: &mut [u8]) -> Result<u64> {
        self.device.read(self.memory_of(buffer), offset, bytes).map(|()| buffer)
    }

    pub fn write(&mut self, buffer: u64, bytes: &[u8]) -> Result<u64> {
        self.device.write(self.memory_of(buffer), bytes).map(|()| buffer)
    }

    /// How many a launch of this kernel has, with so many for each binding.
    pub fn words_of(&self, kernel: usize, per_binding: usize) -> usize {
        let kernel = &self.file.manifest().kernels[kernel];
        LAUNCH_HEAD + per_binding * kernel.bindings.len() + kernel.constants as usize
    }

    pub fn launch(&mut self, kernel: usize, words: &[u64]) -> Result<u64> {
        let mut bindings = std::mem::take(&mut self.bindings);
        let buffers = &words[LAUNCH_HEAD..][..self.file.manifest().kernels[kernel].bindings.len()];
        bindings.clear();
        bindings.extend(buffers.iter().map(|&buffer| self.memory_of(buffer)));
        let launched = self.launch_with(kernel, words, &bindings);
        self.bindings = bindings;
        launched
    }

    pub(super) fn launch_with(&mut self, kernel: usize, words: &[u64], bindings: &[Memory]) -> Result<u64> {
        let (head, constants) =
            (&words[..LAUNCH_HEAD], self.file.manifest().kernels[kernel].constants as usize);
        if head.iter().any(|&size| size > u32::MAX.into()) {
            return Err(Error::code(format!(
                "a launch has the sizes {:?}",
                Vec::from_iter(head.iter().map(|&size| size as i64))
            )));
        }
        self.words.clear();
        self.words.extend(words[words.len() - constants..].iter().map(|&word| word as u32));
        let [grid, workgroup_size] =
            [0, 3].map(|first| std::array::from_fn(|axis| head[first + axis] as u32));
        let work = Work {
            kernel,
            grid,
            workgroup_size,
            workgroup_memory: head[6] as u32,
            bindings,
            constants: &self.words,
        };
        if head[..6].contains(&0) { Ok(0) } else { self.device.launch(&work).map(|()| 0) }
    }

    pub fn rank_of(&self, result: usize) -> usize {
        self.results[result].1
    }

    /// On the CPU a result is the very buffer, unless something else has that or it is much too large.
    #[allow(unsafe_code)]
    pub fn give(&mut self, nth: usize, buffer: u64, shape: &[u64]) -> Result<u64> {
        let Buffer { memory, bytes, capacity, references } = self.buffers[buffer as usize];
        let is_only = references == 1 && capacity.is_some_and(|capacity| capacity / 2 <= bytes);
        let data = match is_only.then(|| self.device.take(memory)).flatten() {
            Some(own) => {
                self.buffers[buffer as usize].capacity = None;
                own
            }
            None => {
                let copy = Allocation::new(bytes)?;
                // SAFETY: it is new, and has so many bytes.
                self.device.read(memory, 0, unsafe { table::at_mut(copy.address(), bytes) })?;
                copy
            }
        };
        let (dtype, _, result) = &mut self.results[nth];
        *result =
            Some(Tensor { dtype: *dtype, shape: shape.iter().map(|&size| size as usize).collect(), data });
        Ok(self.release(buffer))
    }
}
