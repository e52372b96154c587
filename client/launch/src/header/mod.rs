//! A C header for an artifact, from its manifest.

mod function;
mod names;
mod program;

use crate::program::index_bits;
use function::Types;
use kiln_proto::{Kind, v1};
use names::{Names, comment};

const KERNEL_PARAMETERS: &str = "void *const *bindings, const uint32_t *constants, const uint32_t id[3],\n    \
                                 const uint32_t count[3], const uint32_t size[3]";

/// Prototypes for what the host can call, and macros for what it must know to launch each kernel.
/// It is valid C99 and C++, whatever the names in the module.
pub fn c_header(manifest: &v1::Manifest) -> String {
    let on_cpu = manifest.target.starts_with("cpu");
    let is_program = manifest.kind == Kind::Program.name();
    let kernels = manifest.kernels.iter().filter(|kernel| kernel.abi == "kiln" && !is_program);
    let symbols =
        kernels.clone().map(|kernel| &kernel.name).chain(manifest.functions.iter().map(|f| &f.name));
    let (mut names, mut types) = (Names::new(symbols), Types::new(index_bits(manifest)));
    let mut declarations: Vec<String> = kernels.map(|kernel| declare(kernel, on_cpu, &mut names)).collect();
    declarations.extend(manifest.functions.iter().map(|one| match is_program {
        true => program::declare(one, &mut names),
        false => function::declare(one, &mut names, &mut types),
    }));
    if declarations.is_empty() {
        declarations.push(comment("The manifest describes no signature: the source's own apply."));
    }

    let guard = format!("KILN_{:.16}_H", names::identifier(&manifest.key).to_uppercase());
    let title = comment(&format!("Written by kiln for {}. Do not edit.", manifest.target));
    let includes = if is_program { program::RUNTIME } else { "#include <stdint.h>\n" };
    let body = [types.definitions(), declarations].concat().join("\n");
    format!(
        "{title}#ifndef {guard}\n#define {guard}\n\n{includes}\n\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{body}\n#ifdef __cplusplus\n}}\n#endif\n\n#endif\n"
    )
}

fn declare(kernel: &v1::Kernel, on_cpu: bool, names: &mut Names) -> String {
    let mut text = comment(&format!("The kernel {}.", kernel.name));
    describe(kernel).iter().for_each(|line| text += &comment(&format!("  {line}")));

    let prefix = names.macro_prefix(&kernel.name);
    let mut values =
        vec![("BINDINGS".into(), kernel.bindings.len() as u32), ("CONSTANTS".into(), kernel.constants)];
    for (what, sizes) in [("SIZE", &kernel.workgroup_size), ("GRID", &kernel.grid)] {
        values
            .extend(["X", "Y", "Z"].iter().zip(sizes).map(|(axis, size)| (format!("{what}_{axis}"), *size)));
    }
    values.iter().for_each(|(name, value)| text += &format!("#define {prefix}_{name} {value}\n"));
    if on_cpu {
        text += &names.prototype("void", &kernel.name, KERNEL_PARAMETERS);
    }
    text
}

/// Where each argument goes.
fn describe(kernel: &v1::Kernel) -> Vec<String> {
    let binding = |(number, binding): (usize, &v1::Binding)| {
        let element = if binding.element_type.is_empty() { "any type" } else { &binding.element_type };
        let access = if binding.read_only { ", read-only" } else { "" };
        let v1::Binding { alignment, min_size, .. } = binding;
        format!("binding {number}: {element}, aligned to {alignment}, at least {min_size} bytes{access}")
    };
    let ends = kernel.arguments.iter().skip(1).map(|next| next.first_constant).chain([kernel.constants]);
    let argument = |(position, (argument, end)): (usize, (&v1::Argument, u32))| {
        let first = argument.first_constant;
        let constants = match end.saturating_sub(first) {
            0 => None,
            1 => Some(format!("constant {first}")),
            _ => Some(format!("constants {first} to {}", end - 1)),
        };
        let binding = argument.memref.as_ref().map(|memref| format!("binding {}", memref.binding));
        let places: Vec<String> = binding.into_iter().chain(constants).collect();
        format!("argument {position}, {}: {}", argument.r#type, places.join(" and "))
    };
    let arguments = kernel.arguments.iter().zip(ends).enumerate().map(argument);
    arguments.chain(kernel.bindings.iter().enumerate().map(binding)).collect()
}
