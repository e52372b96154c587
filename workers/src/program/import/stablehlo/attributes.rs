//! Attributes by the specification's names. StableHLO's text groups some in one of its own, and portable bytecode does not.

use crate::ir::mlir::{Attr, Op};

const GROUPS: [&str; 3] = ["dimension_numbers", "dot_dimension_numbers", "scatter_dimension_numbers"];

/// None for one that is absent. Those of a group are read from its text, such as `#stablehlo.dot<a = [0, 1], b = 2>`.
pub fn ints(op: Op, name: &str) -> Vec<i64> {
    if let Some(attr) = op.attr(name) {
        return numbers(attr).unwrap_or_default();
    }
    let groups = GROUPS.iter().filter_map(|group| op.attr(group));
    let field = |group: Attr| {
        let text = group.to_string().replace('<', " ");
        let value = text.split_once(&format!(" {name} = "))?.1;
        let value =
            if value.starts_with('[') { value.split(']').next() } else { value.split([',', '>']).next() }?;
        Some(value.split(['[', ',']).filter_map(|number| number.trim().parse().ok()).collect())
    };
    groups.filter_map(field).next().unwrap_or_default()
}

fn numbers(attr: Attr) -> Option<Vec<i64>> {
    let flags = || {
        let text = attr.to_string();
        Some(text.strip_prefix("array<i1:")?.split(',').map(|flag| flag.contains("true").into()).collect())
    };
    let dense = || Some(attr.dense_bits()?.into_iter().map(|bits| bits as i64).collect());
    attr.as_int().map(|one| vec![one]).or_else(|| attr.as_ints()).or_else(dense).or_else(flags)
}

/// 0 for one that is absent.
pub fn int(op: Op, name: &str) -> i64 {
    ints(op, name).first().copied().unwrap_or(0)
}

pub fn axes(op: Op, name: &str) -> Vec<usize> {
    ints(op, name).into_iter().map(|axis| axis as usize).collect()
}

/// The case of an enum, such as `LT`.
pub fn case(op: Op, name: &str) -> String {
    op.attr(name).map(Attr::case).unwrap_or_default()
}

/// The axes of a convolution's input, kernel and output: batch or output feature, feature, and the spatial ones.
pub fn convolution_axes(op: Op) -> [Vec<usize>; 3] {
    let names = [
        ["input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"],
        ["kernel_output_feature_dimension", "kernel_input_feature_dimension", "kernel_spatial_dimensions"],
        ["output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"],
    ];
    // Such as `#stablehlo.conv<[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]>`.
    let text = op.attr("dimension_numbers").map(|attr| attr.to_string()).unwrap_or_default();
    let mut lists = text.split('[').skip(1).filter_map(|list| list.split(']').next());
    names.map(|names| match lists.next() {
        None => names.iter().flat_map(|name| axes(op, name)).collect(),
        Some(list) => {
            let rank = |label: &str| match label {
                "b" | "o" => 0,
                "f" | "i" => 1,
                number => 2 + number.parse().unwrap_or(0usize),
            };
            let mut labels = Vec::from_iter(list.split(", ").map(rank).zip(0..));
            labels.sort();
            labels.into_iter().map(|(_, axis)| axis).collect()
        }
    })
}
