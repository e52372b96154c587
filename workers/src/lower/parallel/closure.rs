//! Hands the functions of `omp.parallel` and `omp.task` to the runtime, which passes them one pointer. It waits until
//! the module is in the `llvm` dialect, where any argument fits in a struct.
//!
//! ```mlir
//! llvm.call @kiln.parallel.0(%threads, %x, %y)  =>  llvm.store {%x, %y}, %data
//!                                                   llvm.call @GOMP_parallel(@kiln.parallel.0.start, %data, %threads, 0)
//! ```

use super::{
    memory::{self, Variable},
    outline::{PARALLEL, TASK},
};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::{runtime, suspects::callee},
};

/// Of the struct, wherever the runtime copies it to.
const ALIGNMENT: i64 = 8;

pub fn pass_arguments(module: &Module) {
    for call in module.op().find("llvm.call") {
        let name = callee(call).unwrap_or_default();
        let leading = match name {
            _ if name.starts_with(PARALLEL) => 1,
            _ if name.starts_with(TASK) => 3,
            _ => continue,
        };
        let (at, operands) = (Builder::before(call), call.operands());
        let (for_runtime, fields) = operands.split_at(leading);
        let spelt = Vec::from_iter(fields.iter().map(|field| field.ty().to_string())).join(", ");
        let ty = Type::parse(&format!("!llvm.struct<({spelt})>"));
        let filled = (0..).zip(fields).fold(at.value("llvm.mlir.poison", &[], ty), |whole, (n, &field)| {
            at.op("llvm.insertvalue", &[whole, field], &[ty], &[("position", Attr::ints(&[n]))]).result()
        });
        let data = Variable::on_stack(call, ty);
        data.address.definition().inspect(|&slot| align(slot));
        align(data.store(at, filled));

        let start = runtime::address_of(at, &define_start(module, call, leading, ty));
        let (null, zero) = (runtime::null(at), memory::number(at, 0));
        if let [may_defer, flags, depend] = *for_runtime {
            let (size, alignment) = (memory::size_of(at, ty), memory::number(at, ALIGNMENT));
            let arguments =
                [start, data.address, null, size, alignment, may_defer, flags, depend, zero, null];
            runtime::call(at, "GOMP_task", &arguments);
        } else {
            runtime::call(at, "GOMP_parallel", &[start, data.address, for_runtime[0], zero]);
        }
        call.erase();
    }
    runtime::declare(module);
}

fn align(access: Op) {
    access.set_attr("alignment", Attr::int(runtime::word(), ALIGNMENT));
}

/// Defines the function that makes `call` from a pointer to a `ty`, and gives its name.
fn define_start<'m>(module: &'m Module, call: Op<'m>, leading: usize, ty: Type) -> String {
    let callee = callee(call).unwrap_or_default();
    let source = "llvm.func internal @f(%data: !llvm.ptr) { llvm.return }";
    let (start, name) =
        (Builder::at_end(module.body(), call.location()).text(&[], source), format!("{callee}.start"));
    start.set_attr("sym_name", Attr::string(&name));
    let entry = start.blocks()[0];
    let at = Builder::at_start(entry, call.location());
    let whole = Variable { address: entry.arguments()[0], ty }.load(at);
    whole.definition().inspect(|&load| align(load));
    let argument = |(n, given): (usize, Value<'m>)| match n.checked_sub(leading) {
        None => at.value("llvm.mlir.poison", &[], given.ty()),
        Some(field) => memory::field(at, whole, field as i64, given.ty()),
    };
    let arguments = Vec::from_iter(call.operands().into_iter().enumerate().map(argument));
    runtime::call_symbol(at, callee, &arguments, &[]);
    name
}
