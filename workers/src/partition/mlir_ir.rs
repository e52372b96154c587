//! Cuts an MLIR module, once it is flat and its kernels are known.

use super::{
    Header, MIN_LINKED_BYTES, Partition, Unit, constants,
    group::{self, BYTES_PER_WEIGHT, Group, KERNEL_WEIGHT, LOOP_WEIGHT, Symbol, UNIT_WEIGHT},
    whole,
};
use crate::{
    backend::{CONSTANT_SPACE, WORKGROUP_SPACE},
    ir::mlir::{Attr, Builder, Location, Module, Op, Type},
    job::Request,
    lower::kernel::{self, Calls, Kernel, inline, memory},
};
use kiln_proto::Family;
use std::collections::{HashMap, HashSet};

/// Such an op is tiled and unrolled.
const CONTRACTION_WEIGHT: u64 = 160;

const C_INTERFACE: &str = "llvm.emit_c_interface";

pub fn cut(module: &Module, kernels: &[Kernel], request: &Request) -> Option<Partition> {
    let all = module.op().walk();
    let data_weight = all.iter().filter_map(|&op| constants::size(op, request)).fold(0, u64::saturating_add)
        / BYTES_PER_WEIGHT;
    let weight =
        all.iter().map(|&op| weight(op)).sum::<u64>() + kernels.len() as u64 * KERNEL_WEIGHT + data_weight;
    if weight <= UNIT_WEIGHT || whole::is_needed_for_mlir(module, request) {
        return None;
    }
    let given_tensors = may_get_buffers_of_tensors(module);
    constants::move_to_globals(module, request);

    let ops = module.body().ops();
    let kernels_by_name: HashMap<&str, &Kernel> =
        kernels.iter().map(|kernel| (kernel.name(), kernel)).collect();
    let mut symbols = describe(module, &ops, &kernels_by_name, &given_tensors, request);
    let mut partition = Partition::default();
    for (symbol, &op) in symbols.iter_mut().zip(&ops) {
        if let Some(data) = constants::data_of(op, request) {
            partition.data.push(data);
            (symbol.is_defined, symbol.weight) = (false, 0);
        }
    }
    let groups = group::groups(&symbols, !partition.data.is_empty())?;
    let write = |group| write_unit(module, &ops, &symbols, &kernels_by_name, group, groups.len() > 1);
    partition.units = groups.iter().map(write).collect();
    let names = kernels.iter().map(Kernel::name).chain(symbols.iter().map(|symbol| &symbol.name[..]));
    partition.plan.order = names.map(String::from).collect();
    Some(partition)
}

/// Whether such a buffer may be freed depends on what these functions do with it.
fn may_get_buffers_of_tensors(module: &Module) -> HashSet<Op<'_>> {
    let converts = |op: &Op| op.dialect() == "bufferization" && op.types().any(Type::is_buffer);
    let functions =
        Vec::from_iter(module.body().ops().into_iter().filter(|op| op.walk().iter().any(converts)));
    if functions.is_empty() { HashSet::new() } else { Calls::new(module).reached(functions) }
}

/// The symbols that are used otherwise than by a call.
pub fn pointed_to(all: &[Op]) -> HashSet<String> {
    all.iter().filter(|op| !op.name().ends_with(".call")).flat_map(|op| op.symbol_uses()).collect()
}

fn is_loop(op: Op) -> bool {
    matches!(
        op.name(),
        "scf.for" | "scf.while" | "scf.parallel" | "scf.forall" | "affine.for" | "affine.parallel"
    ) || (op.dialect() == "linalg" && op.body().is_some())
        || matches!(op.name(), "tensor.generate" | "tensor.pad")
}

fn weight(op: Op) -> u64 {
    let is_contraction =
        || ["matmul", "conv", "matvec", "contract"].iter().any(|part| op.name().contains(part));
    match op.dialect() {
        "linalg" | "tosa" if is_contraction() => CONTRACTION_WEIGHT,
        _ if op.name().contains(".const") => 1,
        "tosa" => LOOP_WEIGHT,
        "arith" | "math" if op.types().any(Type::is_tensor) => LOOP_WEIGHT,
        _ if is_loop(op) => LOOP_WEIGHT,
        _ => 1,
    }
}

fn linkage(op: Op) -> String {
    op.attr("linkage").or(op.attr("llvm.linkage")).map_or("external".into(), Attr::case)
}

pub fn has_plain_linkage(op: Op) -> bool {
    let is_visible = op.int("visibility_").unwrap_or(0) == 0;
    is_visible
        && op.attr("llvm.linkage").is_none()
        && matches!(&linkage(op)[..], "external" | "internal" | "private")
}

/// Whether the artifact shows its definition to other code.
pub fn is_exported(op: Op) -> bool {
    (op.is_public() || op.is("llvm.mlir.global")) && !matches!(&linkage(op)[..], "internal" | "private")
}

pub fn is_defined(op: Op) -> bool {
    let has_value = constants::value_name(op).is_some_and(|name| op.attr(name).is_some());
    op.body().is_some() || has_value || (op.is("llvm.mlir.global") && !linkage(op).starts_with("extern"))
}

fn describe<'m>(
    module: &'m Module,
    ops: &[Op<'m>],
    kernels: &HashMap<&str, &Kernel>,
    given_tensors: &HashSet<Op<'m>>,
    request: &Request,
) -> Vec<Symbol> {
    let is_cpu = request.target.family() == Family::Cpu;
    let indices: HashMap<&str, usize> = ops.iter().filter_map(|op| op.symbol()).zip(0..).collect();
    let pointed_to = pointed_to(&module.op().walk());
    let reads_addresses = module.has("memref.extract_aligned_pointer_as_index");
    let inlined =
        if is_cpu && !kernels.is_empty() { inline::touching_launch(module) } else { HashSet::new() };
    let describe = |&op: &Op<'m>| {
        let name = op.symbol().unwrap_or_default();
        let is_kernel = kernels.contains_key(name) || (!is_cpu && kernel::is_native_kernel(op));
        let is_plain = has_plain_linkage(op) && !is_kernel;
        let mut symbol = Symbol {
            name: name.into(),
            is_kernel,
            is_defined: is_defined(op),
            is_root: is_exported(op),
            ..Default::default()
        };
        symbol.weight = if is_kernel { KERNEL_WEIGHT } else { 0 };
        let mut pending = vec![(op, false)];
        while let Some((inner, in_loop)) = pending.pop() {
            symbol.weight += weight(inner);
            let used = inner.symbol_uses().into_iter().filter_map(|name| indices.get(&name[..]).copied());
            symbol.uses.extend(used.map(|index| (index, in_loop)));
            // Branches may form a loop.
            let repeats = in_loop || is_loop(inner) || inner.blocks().len() > 1;
            pending.extend(inner.children().into_iter().rev().map(|child| (child, repeats)));
        }
        if op.name().ends_with(".func") {
            let (arguments, results) = op.signature();
            // Bufferization decides who owns these by looking at both sides of a call.
            let is_inferred = |ty: &Type| ty.is_tensor() || (ty.is_buffer() && given_tensors.contains(&op));
            let has_wrapper = !op.is_public() && op.attr(C_INTERFACE).is_some();
            symbol.is_root |= is_cpu && op.is("func.func") && (has_wrapper || op.is_public());
            symbol.may_copy = is_plain && !pointed_to.contains(name);
            symbol.may_link = is_plain
                && is_cpu
                && !has_wrapper
                && !inlined.contains(&op)
                && !arguments.iter().chain(&results).any(is_inferred);
        } else if is_workgroup_memory(op, is_cpu) {
            // Each kernel has its own.
            (symbol.is_root, symbol.may_copy) = (false, true);
        } else {
            let is_address_seen = match op.name() {
                "memref.global" => reads_addresses || (is_cpu && is_exported(op)),
                _ => op.int("unnamed_addr").unwrap_or(0) == 0,
            };
            // All of a module's constant memory on NVIDIA's chips is 64 KiB.
            let is_scarce = constants::space_of(op) == Some(CONSTANT_SPACE);
            let size = constants::value_name(op).and_then(|name| op.attr(name)).map_or(0, size_of_value);
            symbol.may_copy = is_plain && op.attr("constant").is_some() && !is_address_seen && !is_scarce;
            symbol.may_link = is_plain && is_cpu && (!symbol.may_copy || size >= MIN_LINKED_BYTES);
            symbol.may_copy &= !symbol.may_link;
            symbol.weight +=
                if op.attr("constant").is_some() { size.min(u32::MAX.into()) / BYTES_PER_WEIGHT } else { 0 };
        }
        symbol
    };
    ops.iter().map(describe).collect()
}

fn size_of_value(value: Attr) -> u64 {
    let width = value.ty().element().bits(64).unwrap_or(64).div_ceil(8);
    value.ty().count().unwrap_or(0).saturating_mul(width.into())
}

fn is_workgroup_memory(global: Op, is_cpu: bool) -> bool {
    global.attr("type").and_then(Attr::as_type).is_some_and(memory::is_workgroup)
        || (!is_cpu && constants::space_of(global) == Some(WORKGROUP_SPACE))
}

fn write_unit<'m>(
    module: &'m Module,
    ops: &[Op<'m>],
    symbols: &[Symbol],
    kernels: &HashMap<&str, &Kernel>,
    group: &Group,
    has_neighbours: bool,
) -> Unit {
    let (unit, mut header) = (module.op().duplicate_head(), Header::default());
    let end = Builder::at_end(unit.regions()[0].add_block(), Location::unknown());
    for &index in &group.members {
        let (member, symbol) = (end.insert(ops[index].duplicate()), &symbols[index]);
        header.kernels.extend(kernels.get(&symbol.name[..]).map(|kernel| kernel.manifest.clone()));
        if has_neighbours && symbol.may_link && !is_exported(member) {
            make_external(member);
            header.hidden.push(symbol.name.clone());
        }
    }
    for &index in &group.copies {
        let copy = end.insert(ops[index].duplicate());
        copy.make_private();
        copy.remove_attr(C_INTERFACE);
        if copy.dialect() == "llvm" && linkage(copy) == "external" {
            copy.set_attr("linkage", Attr::parse("#llvm.linkage<internal>"));
        }
    }
    for &index in &group.declared {
        let (original, declaration) = (ops[index], end.insert(ops[index].duplicate_head()));
        if is_defined(original) {
            declare(declaration);
            header.hidden.extend((!is_exported(original)).then(|| symbols[index].name.clone()));
        }
    }
    Unit::of(unit, header)
}

fn make_external(op: Op) {
    op.remove_attr("sym_visibility");
    if op.dialect() == "llvm" {
        op.set_attr("linkage", Attr::parse("#llvm.linkage<external>"));
    }
}

/// Makes a declaration of a definition's head.
fn declare(head: Op) {
    make_external(head);
    // With the first, a declaration is itself a wrapper.
    [C_INTERFACE, "personality"]
        .into_iter()
        .chain(constants::value_name(head))
        .for_each(|name| head.remove_attr(name));
    if head.is("func.func") {
        head.make_private();
    }
}
