//! Makes a function of an op, with the values that it uses as parameters.
//!
//! ```mlir
//! omp.parallel { use(%x) }  =>  func.call @kiln.parallel.0(%threads, %x)
//!                               func.func private @kiln.parallel.0(%unused: i64, %x: f32) { use(%x) }
//! ```

use super::Concurrent;
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Region, Type, Value},
    lower::tensor::ESCAPE,
    report::Result,
};
use std::collections::{HashMap, hash_map::Entry};

/// How the names of the functions start.
pub const PARALLEL: &str = "kiln.parallel.";
pub const TASK: &str = "kiln.task.";
pub const ASYNC: &str = "kiln.async.";

pub struct Outliner<'m> {
    pub module: &'m Module,
    pub made: Vec<Concurrent>,
}

/// A function that still uses values from outside.
pub struct Outline<'m> {
    pub function: Op<'m>,
    /// Where the op was.
    call_site: Builder<'m>,
    /// It may run on after the call has returned.
    is_deferred: bool,
    described: String,
}

impl<'m> Outliner<'m> {
    /// Moves `op` into a new function, where the caller replaces it with code that ends in a return.
    pub fn start(&mut self, op: Op<'m>, kind: &str) -> Outline<'m> {
        let (name, call_site) = (format!("{kind}{}", self.made.len()), Builder::after(op));
        let function =
            Builder::at_end(self.module.body(), op.location()).function(&name, Type::function(&[], &[]));
        function.make_private();
        Builder::at_end(function.regions()[0].add_block(), op.location()).insert(op);
        self.made.push(Concurrent { name, op: op.described() });
        Outline { function, call_site, is_deferred: kind != PARALLEL, described: op.described() }
    }
}

impl<'m> Outline<'m> {
    /// Gives the call. Its first arguments are `leading`, which are for the runtime and not for the function.
    pub fn finish(self, leading: &[Value<'m>], results: &[Type]) -> Result<Op<'m>> {
        let (function, entry) = (self.function, self.function.blocks()[0]);
        let (start, mut arguments) = (Builder::at_start(entry, function.location()), leading.to_vec());
        leading.iter().for_each(|value| _ = entry.add_argument(value.ty(), function.location()));
        let is_inside =
            |value: Value| value.owner().is_some_and(|owner| owner.ancestors().any(|it| it == function));
        let mut own = HashMap::new();
        for user in function.walk() {
            for (index, value) in
                user.operands().into_iter().enumerate().filter(|&(_, value)| !is_inside(value))
            {
                if let Entry::Vacant(place) = own.entry(value) {
                    place.insert(self.capture(value, entry, start, &mut arguments)?);
                }
                user.set_operand(index, own[&value]);
            }
        }
        let types = Vec::from_iter(arguments.iter().map(|value| value.ty()));
        function.set_attr("function_type", Attr::of_type(Type::function(&types, results)));
        // All threads have the one tensor, so none may update it in place.
        for index in (0..types.len()).filter(|&index| types[index].is_tensor()) {
            function.set_default_argument_attr(index, "bufferization.writable", Attr::parse("false"));
        }
        if self.is_deferred {
            keep_buffers(self.call_site, &arguments);
        }
        let callee = Attr::symbol(function.symbol().unwrap_or_default());
        Ok(self.call_site.op("func.call", &arguments, results, &[("callee", callee)]))
    }

    /// What stands for `value` inside the function.
    fn capture(
        &self,
        value: Value<'m>,
        entry: Block<'m>,
        start: Builder<'m>,
        arguments: &mut Vec<Value<'m>>,
    ) -> Result<Value<'m>> {
        let mut pass = |value: Value<'m>| {
            arguments.push(value);
            entry.add_argument(value.ty(), self.function.location())
        };
        let ty = value.ty();
        if let Some(constant) = value.definition().filter(|op| op.name().ends_with(".constant")) {
            return Ok(start.insert(constant.duplicate()).result());
        } else if let Some(cast) =
            value.definition().filter(|op| op.is("memref.cast") && ty.is_unranked_memref())
        {
            // It points into the stack of whoever has cast it, who may have returned.
            return Ok(start.value("memref.cast", &[pass(cast.operand(0))], ty));
        } else if !self.is_deferred || !ty.is_tensor() {
            return Ok(pass(value));
        } else if !ty.is_ranked() || ty.encoding().is_some() {
            return Err(self
                .function
                .error(format!("{} cannot use a `{ty}` from outside its region", self.described)));
        }
        // The caller may change or free its own tensor meanwhile, so the function gets a copy.
        let (at, memref) = (self.call_site, ty.with_shape(&ty.shape()));
        let open = (0..).zip(ty.shape()).filter(|(_, size)| size.is_none());
        let sizes = Vec::from_iter(
            open.map(|(axis, _)| at.value("tensor.dim", &[value, at.index(axis)], Type::index())),
        );
        let copy = at.allocate("memref.alloc", memref, &sizes);
        let fill = format!(
            "bufferization.materialize_in_destination %from in writable %to : ({ty}, {memref}) -> ()"
        );
        at.text(&[("from", value), ("to", copy)], &fill);
        let given = pass(copy);
        let take = format!(
            "%0 = bufferization.to_tensor %given restrict : {memref} to {ty}\n%1 = bufferization.alloc_tensor() copy(%0) : {ty}"
        );
        let tensor = start.text(&[("given", given)], &take).result();
        start.op("memref.dealloc", &[given], &[], &[]);
        Ok(tensor)
    }
}

/// Keeps kiln from freeing a tensor's buffer that is among these, as it would once the call has returned.
pub fn keep_buffers<'m>(at: Builder<'m>, arguments: &[Value<'m>]) {
    let buffers = Vec::from_iter(arguments.iter().copied().filter(|value| value.ty().is_buffer()));
    if !buffers.is_empty() {
        at.op(ESCAPE, &buffers, &[], &[]);
    }
}

/// Moves the code of `region` to `at`, and gives what it yields.
pub fn splice<'m>(at: Builder<'m>, region: Region<'m>, arguments: &[Value<'m>]) -> Vec<Value<'m>> {
    let blocks = region.blocks();
    let is_exit = |end: &Op| matches!(end.dialect(), "omp" | "async");
    let exits = Vec::from_iter(blocks.iter().filter_map(|block| block.last()).filter(is_exit));
    if let ([block], [_]) = (&blocks[..], &exits[..]) {
        let end = at.inline(*block, arguments);
        let results = end.operands();
        end.erase();
        return results;
    }
    let own = blocks[0].arguments();
    own.iter().zip(arguments).for_each(|(own, &given)| own.replace(given));
    blocks[0].erase_arguments(0..own.len());
    let types = Vec::from_iter(exits.first().into_iter().flat_map(|end| end.types()));
    let whole = at.with_regions("scf.execute_region", &[], &types, &[], 1);
    whole.regions()[0].take_blocks(region);
    for end in exits {
        Builder::before(end).op("scf.yield", &end.operands(), &[], &[]);
        end.erase();
    }
    whole.results()
}
