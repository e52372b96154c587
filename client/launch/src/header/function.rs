//! Plain functions, by MLIR's calling convention and through its C interface.

use super::names::{Names, comment, identifier};
use crate::element::{Scalar, Sign};
use kiln_proto::v1;

/// An argument or a result, as C sees it.
enum Value {
    Number(String),
    /// With the type of its elements, where C has it.
    Ranked {
        rank: usize,
        element: Option<String>,
    },
    Unranked,
}

/// The structures that a header's prototypes use.
pub struct Types {
    index_bits: u32,
    definitions: Vec<String>,
}

pub fn declare(function: &v1::Function, names: &mut Names, types: &mut Types) -> String {
    let v1::Function { name, arguments, results, c_interface, .. } = function;
    let mut text =
        comment(&format!("The function {name}({}) -> ({}).", arguments.join(", "), results.join(", ")));
    let parse = |list: &[String]| list.iter().map(|ty| types.parse(ty)).collect::<Option<Vec<_>>>();
    let (Some(arguments), Some(results)) = (parse(arguments), parse(results)) else {
        return text + &comment("One of its types has no portable form in C.");
    };
    // LLVM returns a structure in its own way, which is not C's.
    let returned = match &results[..] {
        [] => Some("void"),
        [Value::Number(ty)] => Some(ty.as_str()),
        _ => None,
    };
    if function.results.iter().any(|ty| ty == "i1") {
        text += &comment("Only the lowest bit of an i1 result counts.");
    }
    if let Some(returned) = returned {
        let parameters = arguments.iter().enumerate().flat_map(|(n, value)| types.unpacked(value, n));
        text += &names.prototype(returned, name, &parameters.collect::<Vec<_>>().join(", "));
    }
    if *c_interface {
        let result = returned.is_none().then(|| format!("{} *result", types.of_results(&results)));
        let parameters = arguments.iter().enumerate().map(|(n, value)| match value {
            Value::Number(ty) => format!("{ty} arg{n}"),
            _ => format!("{} *arg{n}", types.name(value)),
        });
        let parameters = result.into_iter().chain(parameters).collect::<Vec<_>>().join(", ");
        text += &names.prototype(returned.unwrap_or("void"), &format!("_mlir_ciface_{name}"), &parameters);
    } else if returned.is_none() {
        text += &comment("To get these results in C, compile with --c-interface.");
    }
    text
}

impl Types {
    pub fn new(index_bits: u32) -> Types {
        Types { index_bits, definitions: Vec::new() }
    }

    pub fn definitions(self) -> Vec<String> {
        self.definitions
    }

    fn index(&self) -> String {
        format!("int{}_t", self.index_bits)
    }

    fn parse(&self, ty: &str) -> Option<Value> {
        let Some(mut rest) = ty.strip_prefix("memref<") else { return self.number(ty).map(Value::Number) };
        if rest.starts_with('*') {
            return Some(Value::Unranked);
        }
        let mut rank = 0;
        while rest.starts_with(|c: char| c == '?' || c.is_ascii_digit()) {
            (rank, rest) = (rank + 1, rest.split_once('x')?.1);
        }
        Some(Value::Ranked { rank, element: self.number(rest.split([',', '>']).next()?) })
    }

    fn number(&self, ty: &str) -> Option<String> {
        match Scalar::parse(ty, self.index_bits)? {
            Scalar::Int { bits: 1, .. } => Some("uint8_t".into()),
            Scalar::Int { bits: bits @ (8 | 16 | 32 | 64), sign } => {
                Some(format!("{}int{bits}_t", if sign == Sign::Unsigned { "u" } else { "" }))
            }
            Scalar::Index { .. } => Some(self.index()),
            Scalar::F32 => Some("float".into()),
            Scalar::F64 => Some("double".into()),
            _ => None,
        }
    }

    /// The parameters that the `n`th argument becomes: a memref passes each field by itself.
    fn unpacked(&self, value: &Value, n: usize) -> Vec<String> {
        let index = self.index();
        match value {
            Value::Number(ty) => vec![format!("{ty} arg{n}")],
            Value::Unranked => vec![format!("{index} rank{n}"), format!("void *descriptor{n}")],
            Value::Ranked { rank, element } => {
                let element = element.as_deref().unwrap_or("void");
                let mut all =
                    vec![format!("{element} *allocated{n}, {element} *aligned{n}, {index} offset{n}")];
                for field in ["size", "stride"] {
                    all.extend((0..*rank).map(|axis| format!("{index} {field}{n}_{axis}")));
                }
                all
            }
        }
    }

    fn name(&mut self, value: &Value) -> String {
        let (index, width) = (self.index(), if self.index_bits == 32 { "32" } else { "" });
        match value {
            Value::Number(ty) => ty.clone(),
            Value::Unranked => {
                let fields = vec![format!("{index} rank"), "void *descriptor".into()];
                self.define(format!("kiln_memref{width}_unranked"), fields)
            }
            Value::Ranked { rank, element } => {
                let element = element.as_deref().unwrap_or("void");
                let mut fields = vec![format!("{element} *allocated, *aligned"), format!("{index} offset")];
                fields.extend((*rank > 0).then(|| format!("{index} sizes[{rank}], strides[{rank}]")));
                self.define(format!("kiln_memref{width}_{rank}d_{}", element.trim_end_matches("_t")), fields)
            }
        }
    }

    fn of_results(&mut self, results: &[Value]) -> String {
        let types: Vec<String> = results.iter().map(|value| self.name(value)).collect();
        if let [only] = &types[..] {
            return only.clone();
        }
        let short: Vec<_> =
            types.iter().map(|ty| ty.trim_start_matches("kiln_").trim_end_matches("_t")).collect();
        let fields = types.iter().enumerate().map(|(n, ty)| format!("{ty} result{n}")).collect();
        self.define(format!("kiln_results_{}", short.join("_")), fields)
    }

    /// A name tells the whole structure, so headers share those that they have in common.
    fn define(&mut self, name: String, fields: Vec<String>) -> String {
        let guard = format!("{}_DEFINED", identifier(&name).to_uppercase());
        let fields: String = fields.iter().map(|field| format!("  {field};\n")).collect();
        let definition =
            format!("#ifndef {guard}\n#define {guard}\ntypedef struct {{\n{fields}}} {name};\n#endif\n");
        if !self.definitions.contains(&definition) {
            self.definitions.push(definition);
        }
        name
    }
}
