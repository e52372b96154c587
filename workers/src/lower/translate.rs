//! From the `llvm` dialect to LLVM IR: repairs what upstream's conversions get wrong, and names what
//! they left.

use super::suspects;
use crate::{
    ir::{
        llvm::{self, Linkage, Machine},
        mlir::{Attr, Builder, Module, Op, Type, Value},
    },
    job::Request,
    report::{Failure, Place, Result},
};
use kiln_proto::Family;
use std::collections::HashMap;

const CAST: &str = "builtin.unrealized_conversion_cast";

/// An LLVM module, with the place in the input of each of its globals.
pub struct Translated {
    pub module: llvm::Module,
    pub places: HashMap<String, Place>,
}

impl Translated {
    pub fn place(&self, symbol: &str) -> Place {
        self.places.get(symbol).cloned().unwrap_or_default()
    }
}

pub fn cannot_lower(op: Op, request: &Request) -> Failure {
    let types: Vec<String> = op.types().map(|ty| ty.to_string()).collect();
    let failure = op.error(format!("{} cannot be lowered for {}", op.described(), request.target.family()));
    if types.is_empty() {
        failure
    } else {
        failure.note(format!("its operands and results are {}", types.join(", ")))
    }
}

/// Refuses ops that belong to another kind of device, before a pass fails on them less clearly.
pub fn refuse_foreign_ops(module: &Module, request: &Request) -> Result<()> {
    for op in module.op().walk() {
        let home = match op.dialect() {
            "nvvm" | "nvgpu" => Family::Nvvm,
            "rocdl" | "amdgpu" => Family::Rocdl,
            "spirv" => Family::Spirv,
            "async" | "omp" if op.symbol().is_none() => Family::Cpu,
            "gpu" if op.name().starts_with("gpu.subgroup_mma") || op.name().starts_with("gpu.cluster") => {
                Family::Nvvm
            }
            "gpu" if op.types().any(|ty| ty.to_string().starts_with("!gpu.sparse.")) => {
                return Err(op.error(format!(
                    "`{}` calls a vendor's sparse library, which kiln does not link",
                    op.name()
                )));
            }
            "gpu" if op.is("gpu.binary") => {
                return Err(op.error("`gpu.binary` is compiled already, and kiln takes source"));
            }
            // These two are the same calls in each library.
            "mpi" if op.is("mpi.init") || op.is("mpi.finalize") => Family::Cpu,
            // Upstream would make calls of them, into libraries whose ABI kiln does not know.
            "mpi" | "xevm" => return Err(cannot_lower(op, request)),
            _ => continue,
        };
        if home != request.target.family() {
            return Err(op.error(format!(
                "`{}` can be compiled for {home}, but not for {}",
                op.name(),
                request.target.family()
            )));
        }
    }
    Ok(())
}

pub fn translate(mut module: Module, request: &Request, machine: &Machine) -> Result<Translated> {
    let left: Vec<Op> = module
        .op()
        .walk()
        .into_iter()
        .skip(1)
        .filter(|op| !matches!(op.dialect(), "llvm" | "nvvm" | "rocdl"))
        .collect();
    // An op that stayed keeps its function and its neighbours from converting, so look for the cause.
    let follows = |op: Op| op.is(CAST) || matches!(op.dialect(), "func" | "cf");
    if let Some(&op) = left.iter().find(|&&op| !follows(op)).or(left.iter().find(|op| !op.is(CAST))) {
        return Err(cannot_lower(op, request));
    }
    if let Some(&cast) = left.first() {
        let name = cast.location().original_op().unwrap_or("this op".into());
        let types: Vec<String> = cast.types().map(|ty| format!("`{ty}`")).collect();
        return Err(cast.error(format!(
            "`{name}` cannot be lowered for {}: {} do not convert",
            request.target.family(),
            types.join(" and ")
        )));
    }
    for op in module.op().walk() {
        match op.name() {
            "llvm.cmpxchg" => compare_as_integers(op),
            "llvm.inttoptr" if op.operand(0).ty() == Type::int(32) => keep_whole_pointer(op),
            // These become calls that return 64 bits, whatever their type says.
            name if name.starts_with("rocdl.workgroup.dim.") || name.starts_with("rocdl.grid.dim.") => {
                op.remove_attr("range");
                if op.result().ty() == Type::int(32) {
                    retype(op, Type::int(64), "llvm.trunc");
                }
            }
            "llvm.alloca" if request.target.family() == Family::Rocdl => allocate_privately(op),
            "llvm.call"
                if request.target.family() == Family::Nvvm && suspects::callee(op) == Some("malloc") =>
            {
                widen_size(&module, op)
            }
            _ => {}
        }
    }
    module.op().set_attr("llvm.data_layout", Attr::string(machine.data_layout()));
    module.verify()?;
    if request.settings.debug_info {
        module.run("ensure-debug-info-scope-on-llvm-func")?;
    }

    suspects::note(&module);
    let symbols = module.body().ops();
    // An error about a function that is only declared belongs to its call.
    let defined = symbols.iter().filter(|op| !op.is("llvm.func") || op.body().is_some());
    let places = defined.filter_map(|op| Some((op.symbol()?.to_string(), op.place()))).collect();
    // Upstream exports private functions, which then clash when two artifacts are linked together.
    let private: Vec<&str> =
        symbols.iter().filter(|op| !op.is_public()).filter_map(|op| op.symbol()).collect();
    let module = module.translate()?;
    for function in private.into_iter().filter_map(|name| module.function(name)) {
        if !function.is_declaration() && !function.name().starts_with("_mlir_ciface_") {
            function.set_linkage(Linkage::Internal);
        }
    }
    module.set_name(&request.input_name);
    module.set_target(machine);
    Ok(Translated { module, places })
}

/// LLVM's `cmpxchg` takes no floats, but `memref.generic_atomic_rmw` gives it some.
fn compare_as_integers(op: Op) {
    let float = op.operand(1).ty();
    let Some(int) = float.float_bits().map(Type::int) else { return };
    for index in [1, 2] {
        op.set_operand(index, Builder::before(op).value("llvm.bitcast", &[op.operand(index)], int));
    }
    op.result().set_type(Type::parse(&format!("!llvm.struct<({int}, i1)>")));
    for (user, _) in op.result().uses().into_iter().filter(|(user, _)| user.result().ty() == float) {
        retype(user, int, "llvm.bitcast");
    }
}

/// Gives the op's result another type, and its users a `cast` back.
fn retype(op: Op, ty: Type, cast: &str) {
    let (result, uses) = (op.result(), op.result().uses());
    let restored = Builder::after(op).value(cast, &[result], result.ty());
    uses.into_iter().for_each(|(user, operand)| user.set_operand(operand, restored));
    result.set_type(ty);
}

/// Upstream aligns an allocation in `index` arithmetic, which at 32 bits cuts the pointer in half.
///
/// ```mlir
/// inttoptr(align(ptrtoint %p))  =>  getelementptr %p[align(ptrtoint %p) - ptrtoint %p]
/// ```
fn keep_whole_pointer(op: Op) {
    fn source<'m>(value: Value<'m>, name: &str) -> Option<Value<'m>> {
        value.definition().filter(|op| op.is(name)).map(|op| op.operand(0))
    }
    let aligned = op.operand(0);
    let Some(low) = source(aligned, "llvm.sub").and_then(|bumped| source(bumped, "llvm.add")) else { return };
    let Some(pointer) = source(low, "llvm.ptrtoint").filter(|pointer| pointer.ty() == op.result().ty())
    else {
        return;
    };
    let at = Builder::before(op);
    let inputs = [("base", pointer), ("padding", at.binary("llvm.sub", aligned, low))];
    op.replace(
        &at.text(
            &inputs,
            &format!("%0 = llvm.getelementptr %base[%padding] : ({0}, i32) -> {0}, i8", pointer.ty()),
        )
        .results(),
    );
}

/// The driver's `malloc` takes 64 bits, however wide `index` is.
fn widen_size<'m>(module: &'m Module, call: Op<'m>) {
    if let (Some(declaration), [size]) =
        (module.symbol("malloc").filter(|op| op.body().is_none()), &call.operands()[..])
        && size.ty() == Type::int(32)
    {
        call.set_operand(0, Builder::before(call).value("llvm.zext", &[*size], Type::int(64)));
        declaration.set_attr("function_type", Attr::of_type(Type::parse("!llvm.func<ptr (i64)>")));
    }
}

/// AMD's stack is an address space of its own.
fn allocate_privately(op: Op) {
    if op.result().ty() == Type::parse("!llvm.ptr") {
        retype(op, Type::parse("!llvm.ptr<5>"), "llvm.addrspacecast");
    }
}
