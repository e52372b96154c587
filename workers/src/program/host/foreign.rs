//! The user's ops that the host runs as they are. The text has a stand-in for each, and for each view of an address.
//!
//! ```mlir
//! %copy = memref.alloc() : memref<8xf32>      // filled from the tensor's buffer
//! %t = bufferization.to_tensor %copy restrict
//! %r = "kiln.foreign"(%t) {number = 0}        // and %r goes to a new buffer the same way
//! ```

use super::{Host, table::HostCode};
use crate::{
    ir::mlir::{Builder, Op, Type, Value},
    lower::{abi, kernel::layout},
    program::{
        code::{Name, list},
        graph::{Item, Tensor},
    },
};
use std::collections::HashMap;

pub struct Foreign<'m> {
    op: Op<'m>,
    inputs: Vec<Value<'m>>,
}

impl<'m> Host<'_, 'm> {
    pub(super) fn run_foreign(
        &mut self,
        code: &mut HostCode,
        op: Op<'m>,
        inputs: &[(Value<'m>, Item)],
        results: &[Item],
    ) {
        let mut copies = Vec::new();
        let operand = |&(value, item): &(Value, Item)| match item {
            Item::Scalar(scalar) => self.value(code, scalar),
            Item::Tensor(tensor) => {
                let (ty, (copy, copy_ty)) = (value.ty(), room_for(code, tensor, value.ty()));
                let words = [
                    code.buffer(tensor),
                    code.value(0.into()),
                    code.address(copy, copy_ty),
                    code.value(tensor.bytes()),
                ];
                code.call("read", &words);
                copies.push((copy, copy_ty));
                code.result(format_args!("bufferization.to_tensor {copy} restrict : {copy_ty} to {ty}"))
            }
        };
        let operands = list(Vec::from_iter(inputs.iter().map(operand)));
        let (from, to) =
            (list(inputs.iter().map(|(value, _)| value.ty())), list(op.results().into_iter().map(Value::ty)));
        let number = self.collected.foreign.len();
        let names = code.results(
            results.len(),
            format_args!("\"kiln.foreign\"({operands}) {{number = {number}}} : ({from}) -> ({to})"),
        );
        self.collected.foreign.push(Foreign { op, inputs: inputs.iter().map(|&(value, _)| value).collect() });
        // A memref that it gives may lie in a copy, which then lasts until the call ends.
        if op.results().iter().any(|result| result.ty().is_buffer()) {
            copies.clear();
        }
        for ((&item, name), ty) in results.iter().zip(names).zip(op.results().into_iter().map(Value::ty)) {
            let Item::Tensor(tensor) = item else {
                code.assign(&[item], &[name]);
                continue;
            };
            let size = |axis: usize| {
                let axis = code.value((axis as i64).into());
                code.result(format_args!("tensor.dim {name}, {axis} : {ty}"))
            };
            let sizes = Vec::from_iter((0..tensor.shape.len()).map(size));
            code.bind_open_sizes(tensor, &sizes);
            let ((copy, copy_ty), buffer) = (room_for(code, tensor, ty), self.allocate(code, tensor));
            code.line(format_args!(
                "bufferization.materialize_in_destination {name} in writable {copy} : ({ty}, {copy_ty}) -> ()"
            ));
            let words = [buffer, code.address(copy, copy_ty), code.value(tensor.bytes())];
            code.call("write", &words);
            code.assign(&[item], &[buffer]);
            copies.push((copy, copy_ty));
        }
        copies.into_iter().for_each(|(copy, ty)| code.line(format_args!("memref.dealloc {copy} : {ty}")));
    }
}

/// A new memref for a tensor that the user's op knows by this type, and the memref's.
fn room_for(code: &mut HostCode, tensor: Tensor, ty: Type) -> (Name, Type) {
    let open =
        ty.shape().into_iter().zip(&tensor.shape).filter(|(named, _)| named.is_none()).map(|(_, &size)| size);
    let (sizes, memref) = (list(code.values(&Vec::from_iter(open))), ty.with_shape(&ty.shape()));
    (code.result(format_args!("memref.alloc({sizes}) : {memref}")), memref)
}

/// Replaces the stand-ins in a function.
pub fn fill_in<'m>(function: Op<'m>, foreign: &[Foreign<'m>]) {
    for stand_in in function.walk() {
        let at = Builder::before(stand_in);
        if stand_in.is("kiln.foreign") {
            let Foreign { op, inputs } = &foreign[stand_in.int("number").expect("it has one") as usize];
            let (copy, given) = (
                at.insert(op.duplicate()),
                HashMap::<_, _>::from_iter(inputs.iter().zip(stand_in.operands())),
            );
            for user in copy.walk() {
                let operands = user.operands().into_iter().enumerate();
                operands
                    .for_each(|(nth, old)| _ = given.get(&old).inspect(|&&new| user.set_operand(nth, new)));
            }
            stand_in.replace(&copy.results());
        } else if stand_in.is("kiln.view") {
            let (ty, sizes) = (stand_in.result().ty(), &stand_in.operands()[1..]);
            let (plain, address) = (
                ty.with_shape(&ty.shape()),
                at.value("arith.index_cast", &[stand_in.operand(0)], Type::int(64)),
            );
            let strides = layout::row_major(at, &plain.layout().unwrap_or_default().1, sizes);
            let layout = [&[at.index(0); 2], sizes, &strides].concat();
            let view = abi::view(
                at,
                at.value("llvm.inttoptr", &[address], Type::parse("!llvm.ptr")),
                &layout,
                plain,
                64,
            );
            stand_in.replace(&[at.cast("memref.cast", view, ty)]);
        }
    }
}
