//! Cuts a module of LLVM IR.

use super::{
    Header, MIN_DATA_BYTES, MIN_LINKED_BYTES, Partition, Unit,
    group::{self, BYTES_PER_WEIGHT, Group, KERNEL_WEIGHT, LOOP_WEIGHT, Symbol, UNIT_WEIGHT},
    whole,
};
use crate::{
    backend::{self, CONSTANT_SPACE, GLOBAL_SPACE, WORKGROUP_SPACE},
    front::llvm_ir,
    ir::llvm::{Facts, Global, Module},
    job::Request,
    link::plan::{Contents, DATA_ALIGNMENT, Data},
};
use kiln_proto::Family;
use std::collections::{HashMap, HashSet};

/// LLVM takes about as long for these as all stages do for one op of MLIR.
const INSTRUCTIONS_PER_WEIGHT: u64 = 2;

pub fn cut(module: &Module, request: &Request) -> Option<Partition> {
    let globals = module.globals();
    let facts: Vec<Facts> = globals.iter().map(|global| global.facts()).collect();
    let mut symbols: Vec<Symbol> =
        globals.iter().zip(&facts).map(|(&global, facts)| describe(global, facts, request)).collect();
    let weight = symbols.iter().map(|symbol| symbol.weight).fold(0, u64::saturating_add);
    if weight <= UNIT_WEIGHT || whole::is_needed_for_llvm(module, request) {
        return None;
    }
    connect(module, &globals, &facts, &mut symbols);

    let mut partition = Partition::default();
    let tied: HashSet<usize> = symbols.iter().flat_map(|symbol| symbol.ties.clone()).collect();
    for (index, symbol) in symbols.iter_mut().enumerate().filter(|(index, _)| !tied.contains(index)) {
        if let Some(data) = data_of(globals[index], &facts[index], request)
            && let Some(bytes) = globals[index].numbers()
        {
            partition.data.push(Contents {
                data: Data { size: bytes.len() as u64, ..data },
                bytes: bytes.into(),
                may_share: false,
            });
            (symbol.is_defined, symbol.weight) = (false, 0);
        }
    }
    let groups = group::groups(&symbols, !partition.data.is_empty())?;
    let anchors = llvm_ir::anchors(module);
    let write = |group: &Group| {
        let pick = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| globals[index]));
        let unit = module.extract(&pick(&group.members), &pick(&group.copies));
        let linked = group.members.iter().filter(|&&member| groups.len() > 1 && symbols[member].may_link);
        let hidden =
            linked.chain(&group.declared).map(|&index| globals[index]).filter(|global| global.is_local());
        let places =
            unit.globals().into_iter().map(|global| anchors.get(&global.name()).cloned().unwrap_or_default());
        Unit {
            header: Header { hidden: hidden.map(Global::name).collect(), ..Default::default() },
            places: [llvm_ir::TRIPLE].into_iter().chain(places).collect(),
            // Bitcode would also list the kinds of metadata and the scopes of atomics that other units have.
            module: if unit.prints_faithfully() { unit.to_text().into() } else { unit.to_bitcode() },
        }
    };
    partition.units = groups.iter().map(write).collect();
    partition.plan.order = symbols.into_iter().map(|symbol| symbol.name).collect();
    Some(partition)
}

/// Without its uses and ties.
fn describe(global: Global, facts: &Facts, request: &Request) -> Symbol {
    let (name, family) = (global.name(), request.target.family());
    let (is_defined, is_kernel) = (!global.is_declaration(), backend::is_kernel(global));
    let is_workgroup_memory = family != Family::Cpu && global.address_space() == WORKGROUP_SPACE;
    let weight = match global.is_function() {
        _ if !is_defined => 0,
        true => {
            facts.instructions.div_ceil(INSTRUCTIONS_PER_WEIGHT)
                + facts.loops * LOOP_WEIGHT
                + u64::from(is_kernel) * KERNEL_WEIGHT
        }
        false if facts.isWritable && global.is_zeroed() => 1,
        false => 1 + global.size() / BYTES_PER_WEIGHT,
    };
    // All of a module's constant memory on NVIDIA's chips is 64 KiB.
    let is_scarce = family == Family::Nvvm && global.address_space() == CONSTANT_SPACE;
    let is_unique = facts.hasIdentity || facts.isInterposable || facts.isList || is_kernel || is_scarce;
    // What is `available_externally` stays so in each copy, and each kernel has its own workgroup memory.
    let may_copy = facts.isElsewhere || is_workgroup_memory || !is_unique;
    let is_small_constant = !global.is_function() && global.size() < MIN_LINKED_BYTES;
    let must_copy = may_copy && (facts.isElsewhere || facts.mustInline || is_small_constant);
    // A local member of a COMDAT group goes when the linker drops the group.
    let is_reachable = !name.is_empty() && (!global.is_local() || facts.comdat.is_null());
    Symbol {
        may_link: family == Family::Cpu && is_reachable && !must_copy,
        is_root: is_defined && !facts.isDiscardable && !is_workgroup_memory,
        name,
        weight,
        is_defined,
        is_kernel,
        may_copy,
        ..Default::default()
    }
}

#[allow(clippy::mutable_key_type, reason = "only the handle is hashed, and not its module")]
fn connect<'m>(module: &'m Module, globals: &[Global<'m>], facts: &[Facts], symbols: &mut [Symbol]) {
    let indices: HashMap<Global, usize> = globals.iter().copied().zip(0..).collect();
    let mut comdats = HashMap::new();
    for (index, (&global, facts)) in globals.iter().zip(facts).enumerate() {
        symbols[index].uses =
            module.references(global).iter().map(|(used, in_loop)| (indices[used], *in_loop)).collect();
        // Code generation leaves out a constructor whose variable is only declared.
        if facts.isList && global.name().starts_with("llvm.global_") {
            symbols[index].ties = symbols[index].uses.iter().map(|(used, _)| *used).collect();
        }
        // `llvm.used` keeps what it lists, with its symbol.
        for (used, _) in symbols[index].uses.clone().into_iter().filter(|_| facts.isList) {
            symbols[used].is_root |= symbols[used].may_link || !globals[used].is_local();
        }
        if let Some(previous) =
            (!facts.comdat.is_null()).then(|| comdats.insert(facts.comdat, index)).flatten()
        {
            symbols[index].ties.push(previous);
            symbols[previous].ties.push(index);
        }
    }
}

/// What the linker would need of the variable, were it to hold only numbers.
fn data_of(global: Global, facts: &Facts, request: &Request) -> Option<Data> {
    let (name, is_exported, is_writable) = (global.name(), !global.is_local(), facts.isWritable);
    let is_plain = facts.isExact && facts.comdat.is_null() && !facts.isThreadLocal && !facts.hasOwnVisibility;
    let is_placed = match request.target.family() {
        Family::Cpu => global.address_space() == 0,
        // A driver finds a device's variables by more than their names.
        _ => {
            !is_exported
                && !is_writable
                && [0, GLOBAL_SPACE, CONSTANT_SPACE].contains(&global.address_space())
        }
    };
    (!global.is_function() && !name.is_empty() && is_plain && is_placed && global.size() >= MIN_DATA_BYTES)
        .then(|| Data {
            name,
            is_exported,
            is_writable,
            alignment: global.alignment().max(DATA_ALIGNMENT),
            ..Default::default()
        })
}
