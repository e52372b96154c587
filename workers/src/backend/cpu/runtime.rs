//! What lowered code calls and no C library has. It is linked into the artifact, as internal functions.

use crate::{
    ir::{
        llvm::{Linkage, Machine, Module},
        mlir::{self, Op, Scalar},
    },
    lower,
    report::Result,
};
use kiln_proto::{Allocator, Cpu, Settings};

const COPY: &str = include_str!("copy.ll");
const CHECK: &str = include_str!("check.ll");
const BFLOAT: &str = include_str!("bfloat.ll");
const HALF: &str = include_str!("half.ll");

/// Links `source` if the module calls `name` without defining it.
pub fn define(module: &mut Module, name: &str, source: &str, machine: &Machine) -> Result<()> {
    if module.function(name).is_some_and(|function| function.is_declaration()) {
        module.link_text(source, machine)?;
        module.function(name).inspect(|function| function.set_linkage(Linkage::Internal));
    }
    Ok(())
}

/// Defines `name` as a call of `real`, with `sizes` arguments widened from an `index` to a `size_t`.
fn forward_allocation(name: &str, real: &str, sizes: usize, index_bits: u32) -> String {
    let list = |each: &dyn Fn(usize) -> String, separator: &str| {
        (0..sizes).map(each).collect::<Vec<_>>().join(separator)
    };
    let widen = if index_bits == 64 { "bitcast" } else { "zext" };
    let (parameters, arguments) =
        (list(&|n| format!("i{index_bits} %a{n}"), ", "), list(&|n| format!("i64 %b{n}"), ", "));
    format!(
        "declare ptr @{real}({arguments})\ndefine ptr @{name}({parameters}) {{\n{}\n%memory = call ptr @{real}({arguments})\nret ptr %memory\n}}",
        list(&|n| format!("%b{n} = {widen} i{index_bits} %a{n} to i64"), "\n"),
    )
}

pub fn link(module: &mut Module, settings: &Settings, machine: &Machine) -> Result<()> {
    let bits = settings.index_bits;
    // With a narrow index, upstream would call these with half of each register undefined.
    for (real, sizes) in [("malloc", 1), ("aligned_alloc", 2)] {
        if let Some(narrow) = module
            .function(real)
            .filter(|function| function.is_declaration() && function.first_parameter_bits() == Some(32))
        {
            let name = format!("kiln.{real}");
            narrow.set_name(&name);
            define(module, &name, &forward_allocation(&name, real, sizes, 32), machine)?;
        }
    }
    lower::runtime::bind(module);
    define(module, lower::checks::CHECK, CHECK, machine)?;
    // Upstream's own names are only a way to the user's, unless they are the user's.
    if let Allocator::Custom { alloc, free } = &settings.allocator {
        module.function("_mlir_memref_to_llvm_alloc").inspect(|function| function.set_name("kiln.alloc"));
        define(module, "kiln.alloc", &forward_allocation("kiln.alloc", alloc, 1, bits), machine)?;
        module.function("_mlir_memref_to_llvm_free").inspect(|function| function.redirect(free));
    }
    let copy = COPY
        .replace("INDEX", &format!("i{bits}"))
        .replace("WIDEN", if bits == 64 { "bitcast" } else { "sext" });
    define(module, "memrefCopy", &copy, machine)
}

/// x86's own conversion to `bfloat` flushes subnormals to zero, and LLVM uses it wherever it can. So it is
/// switched off, unless the module names instructions itself and may need it.
pub fn keep_bfloat_subnormals(module: &mlir::Module, features: &mut String) {
    let ops = module.op().walk();
    let has_bfloat = |op: &Op| op.types().any(|ty| ty.element().element().scalar() == Some(Scalar::BF16));
    let is_instruction =
        |op: &Op| op.dialect() == "x86vector" || op.is("llvm.call_intrinsic") || op.is("llvm.inline_asm");
    if ops.iter().any(has_bfloat) && !ops.iter().any(is_instruction) {
        *features = format!("{features},-avx512bf16,-avxneconvert").trim_start_matches(',').into();
    }
}

/// Defines the conversions of 16-bit floats that are `undefined`, and says whether any was. libgcc has those of
/// `bfloat` only from GCC 13 on, and x86's of `half` from GCC 12.
pub fn link_conversions(module: &mut Module, undefined: &[String], machine: &Machine) -> Result<bool> {
    let mut link = |source: &str, names: &[&str]| -> Result<bool> {
        let defined = |name: &&str| module.function(name).is_some_and(|function| !function.is_declaration());
        let needed =
            undefined.iter().any(|name| names.contains(&name.as_str())) && !names.iter().any(defined);
        if needed {
            module.link_text(source, machine)?;
            names
                .iter()
                .filter_map(|name| module.function(name))
                .for_each(|function| function.set_linkage(Linkage::Internal));
        }
        Ok(needed)
    };
    let has_half = machine.triple == Cpu::X86_64.triple()
        && link(HALF, &["__extendhfsf2", "__truncsfhf2", "__truncdfhf2"])?;
    Ok(link(BFLOAT, &["__truncsfbf2", "__truncdfbf2"])? || has_half)
}

/// The libraries that a shared object with these undefined symbols asks the loader for.
pub fn system_libraries(undefined: &[String]) -> Vec<&'static str> {
    // Such as `__addtf3` and `__divti3`.
    let is_helper = |name: &String| {
        name.starts_with("_Unwind_") || (name.starts_with("__") && name.ends_with(['2', '3', '4', 'i', 'f']))
    };
    let mut libraries = if undefined.is_empty() { Vec::new() } else { vec!["libm.so.6", "libc.so.6"] };
    libraries.extend(undefined.iter().any(is_helper).then_some("libgcc_s.so.1"));
    libraries
}
