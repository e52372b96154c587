//! The user's own host code: its launches, its memory on the device, and its assertions become calls of the table.
//!
//! All memrefs are in the host's memory. The loader keeps a *mirror* of one from `gpu.alloc` on the device, and copies
//! any other there and back for each launch. All happens in order, so tokens mean nothing.

use super::table::{HostCode, constants};
use crate::{
    ir::mlir::{Attr, Builder, Op, Type, Value},
    lower::kernel::{Kernel, launch::LAUNCH, layout},
    lower::parallel::CONCURRENT,
    program::{
        Messages,
        code::{Name, list},
        expr::Expr,
    },
    report::Result,
};

/// The places of a `gpu.launch_func`'s groups of operands.
const GRID: std::ops::Range<usize> = 1..7;
const CLUSTER: usize = 7;
const MEMORY: usize = 10;
const ARGUMENTS: usize = 11;

/// Code that takes the place of an op, in terms of values of the module.
struct Replacement<'m> {
    code: HostCode,
    inputs: Vec<(String, Value<'m>)>,
}

impl<'m> Replacement<'m> {
    fn input(&mut self, value: Value<'m>) -> Name {
        let name = self.code.name();
        self.inputs.push((name.to_string()[1..].into(), value));
        name
    }

    fn scalar(&mut self, value: Value<'m>) -> Expr {
        let name = self.input(value);
        self.code.local(name, value.ty())
    }

    /// Its address, how many bytes from there it may reach, and what a kernel takes of its layout.
    fn memref(&mut self, memref: Value<'m>) -> Option<([Expr; 2], Vec<Expr>)> {
        let (ty, name, (offset, strides)) = (memref.ty(), self.input(memref), memref.ty().layout()?);
        let (rank, address) = (strides.len(), self.code.address(name, ty));
        let types = list(vec!["index"; 1 + 2 * rank]);
        let text =
            format!("memref.extract_strided_metadata {name} : {ty} -> {}, {types}", ty.with_shape(&[]));
        let numbers = self.code.results(2 + 2 * rank, text).split_off(1);
        let numbers = Vec::from_iter(numbers.into_iter().map(|name| self.code.local(name, Type::index())));
        let (sizes, steps) = numbers[1..].split_at(rank);
        let last = sizes
            .iter()
            .zip(steps)
            .fold(numbers[0], |last, (&size, &step)| last + ((size - 1) * step).maximum(0));
        let is_empty = sizes.iter().fold(false.into(), |any: Expr, size| any | size.compare("eq", 0));
        let bytes = is_empty.select(0.into(), (last + 1) * layout::element_bytes(ty.element(), 64)? as i64);
        let named = [offset]
            .into_iter()
            .chain(ty.shape())
            .chain(strides.into_iter().filter(|_| !ty.has_identity_layout()));
        let open = named.zip(numbers).filter(|(named, _)| named.is_none()).map(|(_, number)| number);
        Some(([self.code.local(address, Type::index()), bytes], open.collect()))
    }

    fn call(&mut self, name: &str, words: &[Expr]) {
        let words = self.code.values(words);
        self.code.call(name, &words);
    }
}

/// Inserts code before `op`.
fn write<'m>(op: Op<'m>, fill: impl FnOnce(&mut Replacement<'m>) -> Option<()>) -> Result<()> {
    let mut replacement = Replacement { code: HostCode::for_function().0, inputs: Vec::new() };
    fill(&mut replacement)
        .ok_or_else(|| op.error(format!("{} has a value that a kernel cannot be given", op.described())))?;
    let inputs = Vec::from_iter(replacement.inputs.iter().map(|(name, value)| (&name[..], *value)));
    Builder::before(op).text(&inputs, &format!("memref.alloca_scope {{\n{}}}", replacement.code.finish()));
    Ok(())
}

pub fn lower_assertions(function: Op, messages: &mut Messages) -> Result<()> {
    for assertion in function.find("cf.assert").into_iter().filter(|op| op.attr(CONCURRENT).is_none()) {
        let text =
            String::from_utf8_lossy(assertion.attr("msg").and_then(Attr::as_bytes).unwrap_or_default());
        write(assertion, |it| {
            let (holds, words) =
                (it.scalar(assertion.operand(0)), [messages.number(&text).into(), 0, 0].map(Expr::from));
            let words = it.code.values(&words);
            it.code.when(!holds, |code| _ = code.call("fail", &words));
            Some(())
        })?;
        assertion.erase();
    }
    Ok(())
}

/// `index_bits` is the kernels'.
pub fn lower(function: Op, kernels: &[Kernel], index_bits: u32) -> Result<()> {
    let is_token = |value: &Value| value.ty().to_string() == "!gpu.async.token";
    for op in function.walk() {
        let Some(name) = op.name().strip_prefix("gpu.").or(op.is(LAUNCH).then_some(LAUNCH)) else { continue };
        let (at, operands) =
            (Builder::before(op), Vec::from_iter(op.operands().into_iter().filter(|it| !is_token(it))));
        let touch = |memref, will_write: i64| {
            write(op, |it| {
                it.memref(memref).map(|([address, _], _)| it.call("touch", &[address, will_write.into()]))
            })
        };
        match name {
            LAUNCH | "launch_func" => launch(op, kernels, index_bits)?,
            "alloc" => {
                let memory = at.allocate("memref.alloc", op.result().ty(), &operands);
                op.result().replace(memory);
                if op.attr("hostShared").is_none() {
                    write(op, |it| it.memref(memory).map(|(range, _)| it.call("mirror", &range)))?;
                }
            }
            "dealloc" => _ = at.op("memref.dealloc", &operands, &[], &[]),
            "memcpy" => {
                touch(operands[0], 1).and_then(|()| touch(operands[1], 0))?;
                at.op("memref.copy", &[operands[1], operands[0]], &[], &[]);
            }
            "memset" => {
                touch(operands[0], 1)?;
                let fill = format!(
                    "linalg.fill ins(%value : {}) outs(%all : {})",
                    operands[1].ty(),
                    operands[0].ty()
                );
                at.text(&[("all", operands[0]), ("value", operands[1])], &fill);
            }
            "launch" | "wait" | "host_register" | "host_unregister" | "set_default_device" => {}
            _ => continue,
        }
        let mut users = op.results().into_iter().filter(is_token).flat_map(Value::uses).map(|(user, _)| user);
        if let Some(user) = users.find(|user| user.dialect() != "gpu") {
            return Err(user.error(format!("{} has a token, and only `gpu` ops may", user.described())));
        }
        op.erase();
    }
    Ok(())
}

fn launch<'m>(op: Op<'m>, kernels: &[Kernel], index_bits: u32) -> Result<()> {
    let groups = op.operand_groups();
    if !groups[CLUSTER].is_empty() {
        return Err(op.error("a program cannot launch clusters"));
    }
    let name = op
        .attr("kernel")
        .and_then(|name| name.as_symbol().map(|(_, name)| name).or(name.as_str()))
        .unwrap_or_default();
    let number = kernels.iter().position(|kernel| kernel.name() == name);
    let number = number.ok_or_else(|| op.error(format!("`{name}` is not a `gpu.func` with a body")))?;
    let has_indices =
        |value: &Value| value.ty().is_memref() && value.ty().element().element() == Type::index();
    if index_bits != 64 && groups[ARGUMENTS].iter().any(has_indices) {
        return Err(op
            .error("a memref of `index` has 64 bits on the host, and 32 on this device")
            .note("use `i32` or `i64`"));
    }
    write(op, |it| {
        let as_index = |value: &Value<'m>| it.scalar(*value).cast("arith.index_cast", Type::index());
        let mut words = Vec::from_iter(groups[GRID].iter().flatten().chain(&groups[MEMORY]).map(as_index));
        words.resize(GRID.len() + 1, 0.into());
        let mut scalars = Vec::new();
        for &argument in &groups[ARGUMENTS] {
            if argument.ty().is_memref() {
                let (range, layout) = it.memref(argument)?;
                words.extend(range);
                scalars.extend(layout);
            } else {
                argument
                    .ty()
                    .bits(64)
                    .filter(|&bits| bits <= 64 && argument.ty().signless() == argument.ty())?;
                scalars.push(it.scalar(argument));
            }
        }
        words.extend(scalars.into_iter().flat_map(constants));
        let words = [it.code.value((number as i64).into()), it.code.pass(&words)];
        it.code.call("launch_on_memory", &words);
        Some(())
    })
}
