//! For each function of a program, one in C that takes its arguments with their types.

use super::names::{Names, comment, identifier};
use crate::runtime::{Class, Parameter, Signature};
use kiln_proto::v1;

pub const RUNTIME: &str = include_str!("kiln_runtime.h");

pub fn declare(function: &v1::Function, names: &mut Names) -> String {
    let Ok(Signature { name, arguments, results }) = Signature::of(function) else { return String::new() };
    let mut text = comment(&format!("Calls {name}, as kiln_program_call does."));
    text.extend(
        arguments.iter().enumerate().map(|(nth, own)| comment(&format!("  argument {nth}: {}", own.ty))),
    );
    text.extend(results.iter().enumerate().map(|(nth, own)| comment(&format!("  result {nth}: {}", own.ty))));
    let (mut parameters, mut shapes, mut tensors) =
        (vec!["const kiln_program *program".to_string()], String::new(), String::new());
    for (nth, argument) in arguments.iter().enumerate() {
        let (dtype, rank) = (argument.dtypes[0], argument.shape.len());
        parameters.push(format!(
            "{}{} *argument{nth}",
            if argument.is_memref { "" } else { "const " },
            c_type(argument)
        ));
        let open = |axis: usize| format!("argument{nth}_size{axis}");
        parameters.extend(
            (0..rank)
                .filter(|&axis| argument.shape[axis].is_none())
                .map(|axis| format!("size_t {}", open(axis))),
        );
        let sizes =
            (0..rank).map(|axis| argument.shape[axis].map_or(open(axis), |size| size.to_string()) + ", ");
        shapes += &format!("  const size_t shape{nth}[] = {{{}0}};\n", String::from_iter(sizes));
        tensors += &format!(
            "      {{'{}', {}, {rank}, shape{nth}, (void *)argument{nth}, NULL}},\n",
            dtype.class.letter(),
            dtype.size
        );
    }
    parameters.extend((!results.is_empty()).then(|| format!("kiln_tensor results[{}]", results.len())));
    // In octal, so that no name ends the string.
    let spelt = name.bytes().map(|byte| {
        if byte.is_ascii_alphanumeric() || byte == b'_' {
            char::from(byte).into()
        } else {
            format!("\\{byte:03o}")
        }
    });
    let (spelt, own, parameters) = (
        String::from_iter::<Vec<String>>(spelt.collect()),
        names.fresh(format!("kiln_call_{}", identifier(&name))),
        parameters.join(", "),
    );
    let given = if arguments.is_empty() {
        "*arguments = NULL".into()
    } else {
        format!("arguments[] = {{\n{tensors}  }}")
    };
    let wanted = if results.is_empty() { "NULL" } else { "results" };
    format!(
        "{text}static inline int {own}({parameters}) {{\n{shapes}  const kiln_tensor {given};\n  \
         return kiln_program_call(program, \"{spelt}\", arguments, {}, {wanted}, {});\n}}\n",
        arguments.len(),
        results.len()
    )
}

fn c_type(parameter: &Parameter) -> String {
    let dtype = parameter.dtypes[0];
    match (dtype.class, dtype.size) {
        (Class::Float, 4) => "float".into(),
        (Class::Float, 8) => "double".into(),
        (Class::Int, size) => format!("int{}_t", 8 * size),
        (Class::Uint | Class::Bool, size) => format!("uint{}_t", 8 * size),
        _ => "void".into(),
    }
}
