//! Calls of the loader's table of functions. `docs/program-abi.md` says what each does.

use crate::{
    ir::mlir::Type,
    program::{
        code::{Array, Code, Memory, Name, list},
        constant::Constant,
        dispatch::Dispatch,
        expr::Expr,
        graph::{Item, Source, Tensor, element_bytes, stored_type},
    },
};
use std::collections::HashMap;

/// In the table's order, with how many words each takes. Each gives one.
pub const FUNCTIONS: [(&str, usize); 15] = [
    ("allocate", 1),
    ("borrow", 2),
    ("retain", 1),
    ("release", 1),
    ("own", 1),
    ("read", 4),
    ("write", 3),
    ("launch", 2),
    ("give", 3),
    ("fail", 3),
    ("allocate_memory", 1),
    ("free_memory", 1),
    ("mirror", 2),
    ("touch", 2),
    ("launch_on_memory", 2),
];

pub fn declarations() -> String {
    let declare =
        |(name, words)| format!("func.func private @kiln.{name}({}) -> index\n", list(vec!["index"; words]));
    FUNCTIONS.into_iter().map(declare).collect()
}

/// Those that the code uses. A constant's buffer is its position.
#[derive(Default)]
pub struct Constants {
    pub all: Vec<Constant>,
    positions: HashMap<Constant, usize>,
}

#[derive(Default)]
pub struct Buffers {
    pub constants: Constants,
    buffers: HashMap<Tensor, Name>,
    /// Arrays on the stack, by their element and length.
    scratch: HashMap<(Type, usize), Array>,
    /// The buffer in which dispatches leave the number of a message.
    status: Option<Name>,
    /// How many launches so far may do that.
    pub checked_launches: usize,
}

pub type HostCode = Code<Buffers>;

impl Memory for Buffers {
    fn read(code: &mut HostCode, tensor: Tensor, offset: Name) -> Name {
        let offset = code.local(offset, Type::index());
        let buffer = code.buffer(tensor);
        code.read(buffer, offset, tensor.element)
    }

    fn fail(code: &mut HostCode, message: u32) {
        code.fail(i64::from(message).into(), &[]);
    }
}

impl HostCode {
    /// Also names the function's argument.
    pub fn for_function() -> (HostCode, Name) {
        let mut code = Code::new(Buffers::default());
        let address = code.name();
        (code, address)
    }

    pub fn call(&mut self, name: &str, words: &[Name]) -> Name {
        self.result(format_args!(
            "func.call @kiln.{name}({}) : ({}) -> index",
            list(words),
            list(vec!["index"; words.len()])
        ))
    }

    pub fn buffer(&mut self, tensor: Tensor) -> Name {
        let Source::Data(constant) = &tensor.source else { return self.memory.buffers[&tensor] };
        let Constants { all, positions } = &mut self.memory.constants;
        let position = *positions.entry(constant.clone()).or_insert(all.len());
        all.extend((position == all.len()).then(|| constant.clone()));
        self.value((position as i64).into())
    }

    /// Gives scalars their values, and tensors their buffers.
    pub fn assign(&mut self, items: &[Item], names: &[Name]) {
        for (&item, &name) in items.iter().zip(names) {
            match item {
                Item::Scalar(scalar) => self.bind(scalar, name),
                Item::Tensor(tensor) => _ = self.memory.buffers.insert(tensor, name),
            }
        }
    }

    pub fn release(&mut self, tensor: Tensor) {
        if !matches!(tensor.source, Source::Data(_)) {
            let buffer = self.buffer(tensor);
            self.call("release", &[buffer]);
        }
    }

    pub fn address(&mut self, memref: Name, ty: impl std::fmt::Display) -> Name {
        self.result(format_args!("memref.extract_aligned_pointer_as_index {memref} : {ty} -> index"))
    }

    fn scratch(&mut self, element: Type, length: usize) -> Array {
        let key = (element, length.next_power_of_two());
        if !self.memory.scratch.contains_key(&key) {
            let array = self.at_start(|code| code.array(key.1 as i64, element, ""));
            self.memory.scratch.insert(key, array);
        }
        self.memory.scratch[&key].clone()
    }

    /// The address of an array of these indices, which lasts until the next is made.
    pub fn pass(&mut self, words: &[Expr]) -> Name {
        self.values(words);
        let array = self.scratch(Type::index(), words.len());
        (0..).zip(words).for_each(|(at, &word)| self.store(&array, Expr::from(at), word));
        self.address(array.name, &array.ty)
    }

    /// `offset` counts elements.
    fn read(&mut self, buffer: Name, offset: Expr, element: Type) -> Name {
        let (cell, size) = (self.scratch(element, 1), element_bytes(element).expect("a buffer holds it"));
        let words =
            [buffer, self.value(offset * size), self.address(cell.name, &cell.ty), self.value(size.into())];
        self.call("read", &words);
        let value = self.load(&cell, 0.into());
        self.value(value)
    }

    /// To a buffer of one element.
    pub fn write(&mut self, buffer: Name, value: Expr) {
        let (cell, size) = (self.scratch(value.ty, 1), element_bytes(value.ty).expect("a buffer holds it"));
        self.store(&cell, 0.into(), value);
        let words = [buffer, self.address(cell.name, &cell.ty), self.value(size.into())];
        self.call("write", &words);
    }

    pub fn fail(&mut self, message: Expr, values: &[Expr]) {
        let words = [self.value(message), self.pass(values), self.value((values.len() as i64).into())];
        self.call("fail", &words);
    }

    pub fn give(&mut self, nth: i64, buffer: Name, shape: &[Expr]) {
        let words = [self.value(nth.into()), buffer, self.pass(shape)];
        self.call("give", &words);
    }

    /// For each argument the caller passes an address, and then its sizes.
    pub fn take_arguments(&mut self, address: Name, arguments: &[Item], types: &[Type]) {
        let count = types.iter().map(|ty| 1 + ty.shape().len() as i64).sum();
        let (words, mut at) = (self.array_at(address, count, Type::index()), 0..);
        for (&item, &ty) in arguments.iter().zip(types) {
            let own = Vec::from_iter(
                at.by_ref().take(1 + ty.shape().len()).map(|at| self.load(&words, Expr::from(at))),
            );
            let own = self.values(&own);
            let name = match item {
                Item::Tensor(tensor) => {
                    self.bind_open_sizes(tensor, &own[1..]);
                    let bytes = self.value(tensor.bytes());
                    self.call("borrow", &[own[0], bytes])
                }
                Item::Scalar(_) if ty.is_memref() => self.memref_at(own[0], &own[1..], ty),
                Item::Scalar(scalar) => {
                    let cell = self.array_at(own[0], 1, scalar.ty);
                    let value = self.load(&cell, 0.into());
                    self.value(value)
                }
            };
            self.assign(&[item], &[name]);
        }
    }

    pub fn bind_open_sizes(&mut self, tensor: Tensor, sizes: &[Name]) {
        let open = tensor.shape.iter().zip(sizes).filter(|(size, _)| size.as_int().is_none());
        open.for_each(|(&size, &name)| self.bind(size, name));
    }

    fn array_at(&mut self, address: Name, length: i64, element: Type) -> Array {
        let (ty, size) = (format!("memref<{length}x{}>", stored_type(element)), self.value(length.into()));
        Array { name: self.memref_at(address, &[size], Type::parse(&ty)), ty, element }
    }

    /// Of elements in row-major order.
    fn memref_at(&mut self, address: Name, sizes: &[Name], ty: Type) -> Name {
        let types = list(vec!["index"; 1 + sizes.len()]);
        self.result(format_args!("\"kiln.view\"({}) : ({types}) -> {ty}", list([&[address], sizes].concat())))
    }

    pub fn launch(&mut self, number: usize, dispatch: &Dispatch) {
        let tensors = [dispatch.output].into_iter().chain(dispatch.inputs.iter().copied());
        let mut buffers = Vec::from_iter(tensors.map(|tensor| self.buffer(tensor)));
        buffers.extend(dispatch.has_checks.then(|| self.status()));
        self.memory.checked_launches += usize::from(dispatch.has_checks);
        let mut words = dispatch.grid.to_vec();
        words.extend([1, dispatch.threads, 1, 1, 0].map(Expr::from));
        words.extend(buffers.into_iter().map(|buffer| self.local(buffer, Type::index())));
        words.extend(dispatch.parameters.iter().copied().flat_map(constants));
        let words = [self.value((number as i64).into()), self.pass(&words)];
        self.call("launch", &words);
    }

    fn status(&mut self) -> Name {
        let status = self.memory.status.unwrap_or_else(|| {
            self.at_start(|code| {
                let bytes = code.value(4.into());
                let buffer = code.call("allocate", &[bytes]);
                code.write(buffer, Expr::zero(Type::int(32)));
                buffer
            })
        });
        *self.memory.status.insert(status)
    }

    pub fn check_status(&mut self) {
        if let Some(status) = self.memory.status {
            let message = self.read(status, 0.into(), Type::int(32));
            let message = self.local(message, Type::int(32)).cast("arith.index_castui", Type::index());
            self.when(message.compare("ne", 0), |code| code.fail(message, &[]));
        }
    }
}

/// A scalar as a kernel's constants, each in the low bits of an index.
pub fn constants(value: Expr) -> Vec<Expr> {
    let bits = if value.is_float() { value.cast("arith.bitcast", Type::int(value.bits())) } else { value };
    let word = bits.cast("arith.index_castui", Type::index());
    if value.bits() > 32 { vec![word, word.binary("arith.shrui", 32)] } else { vec![word] }
}
