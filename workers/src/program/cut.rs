//! From a module to the units of its program.

use super::{
    IMPORTED, Messages,
    constant::Constant,
    dispatch::{Instruction, Machine, Processor, Registers},
    entry,
    host::{self, Collected, launches},
    import::{Importer, Rules},
    link,
    unit::{self, Role},
};
use crate::{
    backend,
    ir::mlir::{Attr, Builder, Location, Module, Op},
    job::Request,
    link::plan::Plan,
    lower::{
        self,
        kernel::{self, Calls, Kernel, memory},
    },
    partition::{self, Header, Partition, Unit},
    report::{Failure, Result},
};
use kiln_proto::{Cpu, Family, Math, PROGRAM_FORMAT, v1};
use std::collections::HashSet;

/// Also gives the names of the functions that are left out.
pub fn cut(mut module: Module, request: &Request) -> Result<(Partition, Vec<String>)> {
    let is_gpu = request.target.family() != Family::Cpu;
    let is_model = module.op().attr(IMPORTED).is_some();
    let is_fast = request.program().math.map_or(is_model, |math| math == Math::Fast);
    if request.settings.checks {
        lower::checks::insert_in_program(&mut module, request)?;
    }
    let mut messages = Messages::default();
    let (kernels, kernel_unit) = take_kernels(&module, request, &mut messages)?;
    lower::parallel::mark_assertions(&module);
    lower::run(lower::TO_FORMULAS, &mut module, request)?;

    let mut collected = Collected::new(kernels.len(), messages);
    let own = module.body().ops();
    let (entries, left_out) = entry::find(&module, &own)?;
    let mut importer = Importer::new(
        &module,
        Rules { is_fast, is_model, is_gpu, index_bits: request.settings.index_bits },
        Messages::default(),
    );
    let may_end_loops = request.target.family() == Family::Spirv;
    // These round as they like.
    let matrix = Instruction::of(&request.target).filter(|_| is_fast);
    let machine = Machine {
        processor: if is_gpu { Processor::Gpu { may_end_loops, matrix } } else { cpu(request) },
        is_fast,
    };
    let mut text = String::new();
    for (nth, entry) in entries.iter().enumerate() {
        let (graph, types) = (importer.function(entry.caller)?, entry.caller.signature().0);
        text += &host::function(&link::function_symbol(nth), &graph, &types, machine, &mut collected);
    }
    collected.messages.0.extend(importer.messages.0);

    // The host's code comes first, since it takes longest.
    let mut units = vec![
        host_unit(&module, &text, &own, &mut collected)?,
        unit::of_text(Role::Glue, "", &Default::default()),
    ];
    let mut images = vec![0; kernels.len()];
    units.extend(kernel_unit);
    let mut order = Vec::from_iter(kernels.iter().map(|kernel| kernel.name().to_string()));
    for (dispatch, origin) in &collected.dispatches {
        images.push((units.len() - link::HOST_UNITS) as u32);
        units.push(unit::of_text(Role::Dispatch, &dispatch.text, origin));
        order.push(dispatch.name.clone());
    }
    let functions = entries.into_iter().map(|entry| entry.described).collect();
    let described = v1::Program {
        format: PROGRAM_FORMAT,
        manifest: Some(v1::Manifest { functions, left_out: left_out.clone(), ..Default::default() }),
        images: if is_gpu { images } else { Vec::new() },
        constant_sizes: collected.constants.all.iter().map(Constant::size).collect(),
        messages: collected
            .messages
            .0
            .into_iter()
            .map(|(number, text)| v1::ProgramMessage { number, text })
            .collect(),
        ..Default::default()
    };
    let (data, recipes) = link::constants(collected.constants.all);
    let plan = Plan { order, program: Some(described), recipes, ..Default::default() };
    Ok((Partition { units, plan, data }, left_out))
}

fn cpu(request: &Request) -> Processor {
    let (rows, row_bytes) = backend::register_tile(request);
    Processor::Cpu(Registers {
        bytes: (row_bytes / 2).into(),
        for_sums: (2 * rows).into(),
        has_pairs: request.target.cpu() == Some(Cpu::X86_64),
    })
}

/// Moves the kernels that the user wrote into a unit, and leaves host code that launches them through the table.
fn take_kernels(
    module: &Module,
    request: &Request,
    messages: &mut Messages,
) -> Result<(Vec<Kernel>, Option<Unit>)> {
    let kernels = kernel::gather(module, request)?;
    kernel::refuse_strays(module)?;
    if let Some(kernel) = kernels.iter().find(|kernel| kernel.manifest.source == "hal") {
        return Err(kernel
            .place
            .clone()
            .error("a HAL dispatch cannot be a part of a program")
            .note("leave out `--emit program`"));
    }
    let functions = Vec::from_iter(kernels.iter().map(|kernel| kernel.function(module)));
    let (calls, all) = (Calls::new(module), module.body().ops());
    let is_host = |op: &Op| {
        op.is("func.func") && op.is_public() && !functions.contains(op) && !kernel::is_on_device(*op)
    };
    let (on_device, on_host) =
        (calls.reached(functions.clone()), calls.reached(all.iter().copied().filter(is_host).collect()));
    for &op in all
        .iter()
        .filter(|op| on_host.contains(op) && op.name().ends_with(".global") && op.attr("constant").is_none())
    {
        let holds_memory = op.attr("type").and_then(Attr::as_type).is_some_and(|ty| ty.element().is_buffer());
        if on_device.contains(&op) || holds_memory {
            let why = if holds_memory {
                "holds a memref, and a call's memory ends with it"
            } else {
                "is used by both the host and a kernel"
            };
            return Err(op.error(format!("a program cannot have this variable: it {why}")));
        }
    }

    let unit = (!kernels.is_empty()).then(|| {
        memory::unify_spaces(module);
        let copy = module.op().duplicate_head();
        let end = Builder::at_end(copy.regions()[0].add_block(), Location::unknown());
        for op in all.iter().filter(|op| on_device.contains(op)) {
            let own = end.insert(op.duplicate());
            kernel::settle(own, functions.contains(op));
            if request.target.family() == Family::Cpu {
                launches::lower_assertions(own, messages)?;
            }
        }
        add_declarations(copy);
        let kernels = kernels.iter().map(|kernel| kernel.manifest.clone()).collect();
        Ok::<_, Failure>(Unit::of(copy, Header { kernels, role: Role::Kernels.into(), ..Default::default() }))
    });
    all.iter()
        .filter(|&op| functions.contains(op) || (kernel::is_on_device(*op) && !on_host.contains(op)))
        .for_each(|op| op.erase());
    module.map_memory_spaces(|_| None);
    launches::lower(module.op(), &kernels, request.settings.index_bits)?;
    add_declarations(module.op());
    Ok((kernels, unit.transpose()?))
}

fn add_declarations(module: Op) {
    Builder::at_end(module.blocks()[0], Location::unknown()).text(&[], &host::declarations());
}

/// The functions in `text`, and all of the user's own that they still use.
fn host_unit<'m>(
    module: &'m Module,
    text: &str,
    own: &[Op<'m>],
    collected: &mut Collected<'m>,
) -> Result<Unit> {
    let before: HashSet<Op> = module.body().ops().into_iter().collect();
    Builder::at_end(module.body(), Location::unknown()).text(&[], text);
    let functions = Vec::from_iter(module.body().ops().into_iter().filter(|op| !before.contains(op)));
    functions.iter().for_each(|&function| host::fill_in(function, &collected.foreign));
    let used = Calls::new(module).reached(functions.clone());

    let copy = module.op().duplicate_head();
    copy.attrs().into_iter().for_each(|(name, _)| copy.remove_attr(name));
    let end = Builder::at_end(copy.regions()[0].add_block(), Location::unknown());
    let is_table = |op: Op| op.symbol().is_some_and(|name| name.starts_with("kiln."));
    for &op in own.iter().filter(|&&op| used.contains(&op) || is_table(op)) {
        let private = end.insert(op.duplicate());
        if private.dialect() != "llvm" && partition::is_defined(private) {
            private.make_private();
            private.remove_attr("llvm.emit_c_interface");
        }
    }
    functions.into_iter().for_each(|function| _ = end.insert(function));
    launches::lower_assertions(copy, &mut collected.messages)?;
    let role = if collected.foreign.is_empty() { Role::Launches } else { Role::Host };
    Ok(Unit::of(copy, Header { role: role.into(), ..Default::default() }))
}
