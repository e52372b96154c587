//! `gpu.all_reduce` and `gpu.shuffle` through workgroup memory.
//!
//! Upstream builds both on subgroups of 32. Here they assume no subgroup size, and a reduction adds
//! its floats in the same order on every target.

use super::{Kernel, MAX_THREADS, memory, shuffles, uniform::Uniformity, width::Width};
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::vector::is_packed,
};
use kiln_proto::{Family, Target};

/// Whether the op's meaning depends on the device's real subgroups.
pub fn sees_subgroups(op: Op) -> bool {
    matches!(
        op.name(),
        "gpu.lane_id"
            | "gpu.subgroup_id"
            | "gpu.subgroup_size"
            | "gpu.num_subgroups"
            | "gpu.subgroup_reduce"
            | "gpu.subgroup_broadcast"
    )
}

/// Text that defines `%thread`, the thread's number in its workgroup, `%threads`, `%c0` and `%c1`.
pub fn numbering(size: Option<[u32; 3]>) -> String {
    let define = |(index, axis): (usize, &&str)| match size {
        Some(size) => format!("%size_{axis} = arith.constant {} : index\n", size[index]),
        None => format!("%size_{axis} = gpu.block_dim {axis}\n"),
    };
    super::AXES.iter().enumerate().map(define).collect::<String>()
        + "%x = gpu.thread_id x\n%y = gpu.thread_id y\n%z = gpu.thread_id z
           %zy = arith.muli %z, %size_y : index
           %row = arith.addi %zy, %y : index
           %first = arith.muli %row, %size_x : index
           %thread = arith.addi %first, %x : index
           %plane = arith.muli %size_x, %size_y : index
           %threads = arith.muli %plane, %size_z : index
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index"
}

pub fn lower<'m>(module: &'m Module, function: Op<'m>, kernel: &mut Kernel, target: &Target) {
    let family = target.family();
    if !shuffles::has_broadcast(module, target) {
        shuffles::from_broadcasts(function, kernel);
    }
    let is_aware = function.walk().into_iter().any(sees_subgroups);
    if !is_aware {
        kernel.manifest.subgroup_size = 0;
    }
    let shuffles = uniform_shuffles(function, |width| match family {
        Family::Cpu => !is_aware,
        // A launch can check a known width against the device's subgroups, but no other.
        Family::Spirv => !is_aware || width == Width::Unknown,
        Family::Nvvm | Family::Rocdl => false,
    });
    through_memory(module, [function.find("gpu.all_reduce"), shuffles].concat(), kernel);
}

/// Lowers the uniform shuffles that may be wider than a subgroup of `lanes`.
pub fn lower_wide_shuffles(module: &Module, kernel: &mut Kernel, lanes: u32) {
    through_memory(module, uniform_shuffles(kernel.function(module), |width| !width.fits(lanes)), kernel);
}

fn uniform_shuffles(function: Op<'_>, is_wanted: impl Fn(Width) -> bool) -> Vec<Op<'_>> {
    let mut shuffles = function.find("gpu.shuffle");
    shuffles.retain(|&op| is_wanted(Width::of(op)));
    if !shuffles.is_empty() {
        let uniformity = Uniformity::of(function);
        shuffles.retain(|&op| uniformity.is_uniform(op));
    }
    shuffles
}

fn through_memory<'m>(module: &'m Module, collectives: Vec<Op<'m>>, kernel: &mut Kernel) {
    let size = kernel.workgroup_size();
    if size.is_none() && !collectives.is_empty() {
        kernel.manifest.max_workgroup_threads = MAX_THREADS;
    }
    let slots = size.map_or(MAX_THREADS, |size| size.iter().product());
    // Each use ends with a barrier, so one variable for each type serves them all.
    let mut variables: Vec<(Type, String, Type)> = Vec::new();
    for op in collectives {
        let element = op.operand(0).ty();
        // Not every target has a memref of vectors whose lanes are packed, so those get an element each.
        let is_spread = element.is_vector() && is_packed(element.element());
        let (axes, stored) = match element.static_shape() {
            Some(axes) if is_spread => (axes, element.element()),
            _ => (Vec::new(), element),
        };
        if !variables.iter().any(|(ty, ..)| *ty == element) {
            let shape = [&[slots.into()], &axes[..]].concat();
            let (name, ty) = memory::add_workgroup_variable(module, op, &shape, stored);
            variables.push((element, name, ty));
        }
        let (_, name, ty) = variables.iter().find(|(ty, ..)| *ty == element).expect("it was just added");
        let store = match is_spread {
            true => format!(
                "vector.store %value, %slots[%thread{}] : {ty}, {element}",
                ", %c0".repeat(axes.len())
            ),
            false => format!("memref.store %value, %slots[%thread] : {ty}"),
        };
        let prologue =
            format!("{}\n%slots = memref.get_global @{name} : {ty}\n{store}\ngpu.barrier", numbering(size));
        if op.is("gpu.shuffle") { shuffle(op, &prologue, *ty) } else { all_reduce(op, &prologue, *ty, slots) }
    }
}

/// A tree: at each level, thread N takes in the slot `step` above its own.
fn all_reduce(op: Op, prologue: &str, slots_type: Type, slots: u32) {
    let (at, ty) = (Builder::before(op), op.operand(0).ty());
    let source = format!(
        "{prologue}
         %levels = arith.constant {} : index
         scf.for %level = %c0 to %levels step %c1 {{
           %step = arith.shli %c1, %level : index
           %span = arith.addi %step, %step : index
           %mask = arith.subi %span, %c1 : index
           %within = arith.andi %thread, %mask : index
           %leads = arith.cmpi eq, %within, %c0 : index
           %partner = arith.addi %thread, %step : index
           %exists = arith.cmpi ult, %partner, %threads : index
           %active = arith.andi %leads, %exists : i1
           scf.if %active {{
             %left = memref.load %slots[%thread] : {slots_type}
             %right = memref.load %slots[%partner] : {slots_type}
             %both = \"kiln.combine\"(%left, %right) : ({ty}, {ty}) -> {ty}
             memref.store %both, %slots[%thread] : {slots_type}
           }}
           gpu.barrier
         }}
         %result = memref.load %slots[%c0] : {slots_type}",
        slots.next_power_of_two().ilog2(),
    );
    let result = at.text(&[("value", op.operand(0))], &source);
    at.op("gpu.barrier", &[], &[], &[]);
    let slot_uses = result.operand(0).uses();
    let combine = slot_uses
        .iter()
        .find_map(|(user, _)| user.operands()[0].definition().filter(|op| op.is("kiln.combine")));
    let combine = combine.expect("the text above has it");
    let at = Builder::before(combine);
    let combined = match op.attr("op") {
        Some(kind) => at.value(combining_op(&kind.case(), ty), &combine.operands(), ty),
        None => inline_region(op, at, &combine.operands()),
    };
    combine.replace(&[combined]);
    op.replace(&result.results());
}

/// The `arith` op for a kind of reduction, as `gpu` and `vector` name it.
pub fn combining_op(kind: &str, ty: Type) -> &'static str {
    let float = ty.float_bits().is_some();
    match kind {
        "add" if float => "arith.addf",
        "mul" if float => "arith.mulf",
        "add" => "arith.addi",
        "mul" => "arith.muli",
        "and" => "arith.andi",
        "or" => "arith.ori",
        "xor" => "arith.xori",
        "minui" => "arith.minui",
        "minsi" => "arith.minsi",
        "maxui" => "arith.maxui",
        "maxsi" => "arith.maxsi",
        "minnumf" => "arith.minnumf",
        "maxnumf" => "arith.maxnumf",
        "minimumf" => "arith.minimumf",
        "maximumf" => "arith.maximumf",
        other => unreachable!("MLIR has no reduction `{other}`"),
    }
}

fn inline_region<'m>(op: Op<'m>, at: Builder<'m>, arguments: &[Value<'m>]) -> Value<'m> {
    let ty = arguments[0].ty();
    let function = at.function("combine", Type::function(&[ty, ty], &[ty]));
    function.regions()[0].take_blocks(op.regions()[0]);
    for end in function.children().into_iter().filter(|op| op.is("gpu.yield")) {
        Builder::before(end).op("func.return", &end.operands(), &[], &[]);
        end.erase();
    }
    let caller = op.ancestors().find(|op| op.is("func.func")).expect("it is in a kernel");
    let result = super::inline::splice(function, arguments, at, caller)[0];
    function.erase();
    result
}

/// The number of the thread that a shuffle asks for in the thread `number`, and whether that is in the
/// same group. Threads form groups of its width, rounded up to a power of two, as if that were the
/// subgroup size.
pub fn source_thread<'m>(shuffle: Op<'m>, number: Value<'m>) -> (Value<'m>, Value<'m>) {
    let source_lane = match shuffle.attr("mode").map(Attr::case).as_deref() {
        Some("xor") => "arith.xori %lane, %offset",
        Some("up") => "arith.subi %lane, %offset",
        Some("down") if shuffle.attr(shuffles::WRAPS).is_some() => "arith.andi %ahead, %mask",
        Some("down") => "arith.addi %lane, %offset",
        _ => "arith.addi %zero, %offset",
    };
    let source = format!(
        "%zero = arith.constant 0 : i32
         %one = arith.constant 1 : i32
         %most = arith.constant 0x7fffffff : i32
         %count = arith.maxsi %width, %zero : i32
         %last = arith.subi %count, %one : i32
         %twice = arith.addi %last, %last : i32
         %odd = arith.ori %twice, %one : i32
         %leading = math.ctlz %odd : i32
         %mask = arith.shrui %most, %leading : i32
         %lane = arith.andi %number, %mask : i32
         %ahead = arith.addi %lane, %offset : i32
         %from = {source_lane} : i32
         %base = arith.subi %number, %lane : i32
         %wanted = arith.addi %base, %from : i32
         %in_group = arith.cmpi ult, %from, %count : i32
         \"kiln.results\"(%wanted, %in_group) : (i32, i1) -> ()"
    );
    let inputs = [("number", number), ("offset", shuffle.operand(1)), ("width", shuffle.operand(2))];
    let results = text_results(Builder::before(shuffle).text(&inputs, &source));
    (results[0], results[1])
}

/// The thread that a shuffle reads among the first `count`, and whether that is the one it asks for.
/// Otherwise it is the thread `number` itself.
pub fn source_among<'m>(shuffle: Op<'m>, number: Value<'m>, count: Value<'m>) -> (Value<'m>, Value<'m>) {
    let (at, (wanted, in_group)) = (Builder::before(shuffle), source_thread(shuffle, number));
    let exists =
        at.text(&[("wanted", wanted), ("count", count)], "%0 = arith.cmpi ult, %wanted, %count : i32");
    let valid = at.binary("arith.andi", in_group, exists.result());
    (at.value("arith.select", &[valid, wanted, number], number.ty()), valid)
}

/// The values that some text names in a last op, which is there only for that.
fn text_results(last: Op<'_>) -> Vec<Value<'_>> {
    let values = last.operands();
    last.erase();
    values
}

fn shuffle(op: Op, prologue: &str, slots_type: Type) {
    let at = Builder::before(op);
    let source = format!(
        "{prologue}\n\"kiln.results\"(%slots, %thread, %threads) : ({slots_type}, index, index) -> ()"
    );
    let stored = text_results(at.text(&[("value", op.operand(0))], &source));
    let [number, count] = [1, 2].map(|index| at.value("arith.index_castui", &[stored[index]], Type::int(32)));
    let (thread, valid) = source_among(op, number, count);
    let slot = at.value("arith.index_castui", &[thread], Type::index());
    let (ty, mut place) = (op.operand(0).ty(), vec![stored[0], slot]);
    place.extend(slots_type.shape()[1..].iter().map(|_| at.index(0)));
    let result = at.value(if slots_type.element() == ty { "memref.load" } else { "vector.load" }, &place, ty);
    at.op("gpu.barrier", &[], &[], &[]);
    op.replace(&[result, valid]);
}
