//! Makes a kernel of a [`Store`]. Its text holds nothing of its place in the module, so equal layers are one unit.

mod approximations;
mod contraction;
mod cpu;
mod gpu;
mod loops;

pub use cpu::{Registers, innermost};
pub use gpu::Instruction;

use super::{
    Messages,
    code::{Array, Code, Memory, Name, from_stored, list, to_stored},
    expr::{self, Expr, Fold, Head, sizes},
    graph::{Store, Tensor, stored_type},
};
use crate::{
    inspect::remarks::{Kind, on_subject},
    ir::mlir::Type,
};
use kiln_proto::Digest;
use std::collections::HashMap;

/// A deeper computation on constants alone is left to the host, and not repeated in each kernel that uses it.
const MAX_CONSTANT_DEPTH: u32 = 16;

/// Vulkan promises no more than 65,535 workgroups along an axis, so the grid has rows of this many.
const GRID_WIDTH: i64 = 1 << 15;

/// A reduction with more steps than this is divided where it may be. A thread's loops then have fewer trips in all than
/// any driver allows.
pub const LONG_LOOP: i64 = 1 << 14;

/// What kernels are shaped for.
#[derive(Clone, Copy)]
pub struct Machine {
    pub processor: Processor,
    /// `--math fast`.
    pub is_fast: bool,
}

#[derive(Clone, Copy)]
pub enum Processor {
    Cpu(Registers),
    Gpu {
        /// lavapipe ends all of a thread's loops after 65,535 trips, and says nothing.
        may_end_loops: bool,
        matrix: Option<Instruction>,
    },
}

pub struct Dispatch {
    pub name: String,
    /// A `gpu.module`.
    pub text: String,
    /// Its first binding is the output, and the inputs follow.
    pub output: Tensor,
    pub inputs: Vec<Tensor>,
    /// Its last binding is a word, in which it leaves the number of a message if it fails.
    pub has_checks: bool,
    /// What its constants hold.
    pub parameters: Vec<Expr>,
    pub grid: [Expr; 2],
    pub threads: i64,
}

/// How a kernel is to be launched, and a word for what it does.
struct Geometry {
    kind: &'static str,
    workgroups: Expr,
    threads: i64,
}

/// Writes a kernel's body, given the number of its workgroup.
type Body = Box<dyn FnOnce(&mut Kernel, Expr) -> Geometry>;

/// A kernel that is yet to be written.
struct Stage {
    output: Tensor,
    /// All that its body computes.
    exprs: Vec<Expr>,
    body: Body,
    may_loop_long: bool,
}

struct Bindings {
    machine: Machine,
    output: Option<Array>,
    inputs: HashMap<Tensor, Array>,
    status: Option<Array>,
}

type Kernel = Code<Bindings>;

impl Memory for Bindings {
    fn read(code: &mut Kernel, tensor: Tensor, offset: Name) -> Name {
        code.load_at(&code.memory.inputs[&tensor].clone(), offset)
    }

    fn fail(code: &mut Kernel, message: u32) {
        let status = code.memory.status.clone().expect("a kernel with checks has it");
        code.store(&status, 0.into(), Expr::int(status.element, message.into()));
    }

    fn array(code: &Kernel, tensor: Tensor) -> Array {
        code.memory.inputs[&tensor].clone()
    }

    fn in_place_of(code: &Kernel, expr: Expr) -> Option<Expr> {
        let Machine { processor, is_fast } = code.memory.machine;
        approximations::in_place_of(expr, is_fast, matches!(processor, Processor::Cpu(_)))
    }
}

impl Dispatch {
    /// `store` writes to `output`, and its loads have been resolved. That is the last one's output, and those before it
    /// make temporaries.
    pub fn all_for(
        store: &Store,
        output: Tensor,
        machine: Machine,
        messages: &mut Messages,
    ) -> Vec<Dispatch> {
        let stages = match machine.processor {
            Processor::Cpu(registers) => cpu::stages(store, output, registers),
            Processor::Gpu { may_end_loops, matrix } => {
                let store = loops::split(store);
                let (exprs, may_loop_long) = (store.all_exprs(), may_end_loops && may_loop_long(&store));
                vec![Stage {
                    output,
                    exprs,
                    body: Box::new(move |code, id| gpu::write(code, &store, id, matrix)),
                    may_loop_long,
                }]
            }
        };
        stages.into_iter().map(|stage| Dispatch::of(stage, machine, messages)).collect()
    }

    fn of(
        Stage { output, exprs: mut all, body, may_loop_long }: Stage,
        machine: Machine,
        messages: &mut Messages,
    ) -> Dispatch {
        let (inputs, has_checks) =
            (expr::tensors_read(&all), may_loop_long || all.iter().any(|expr| expr.has.check));
        if let Processor::Cpu(_) = machine.processor {
            // A vector may reach past an end.
            all.extend(inputs.iter().map(|input| input.count()));
        }
        let mut code = Code::new(Bindings { machine, output: None, inputs: HashMap::new(), status: None });
        let (mut arguments, mut parameters) = (Vec::new(), Vec::new());
        let mut bind = |code: &mut Kernel, count: Expr, element: Type| {
            let length = count.as_int().map_or("?".into(), |count| count.to_string());
            let array = Array {
                name: code.name(),
                ty: format!("memref<{length}x{}>", stored_type(element)),
                element,
            };
            arguments.push(format!("{}: {} {{llvm.noalias}}", array.name, array.ty));
            parameters.extend(count.as_int().is_none().then_some(count));
            array
        };
        code.memory.output = Some(bind(&mut code, output.count(), output.element));
        for &input in &inputs {
            let array = bind(&mut code, input.count(), input.element);
            code.memory.inputs.insert(input, array);
        }
        code.memory.status = has_checks.then(|| bind(&mut code, 1.into(), Type::int(32)));
        for parameter in from_the_host(&all) {
            let name = code.name();
            code.bind(parameter, name);
            arguments.push(format!("{name}: {}", parameter.ty));
            parameters.push(parameter);
        }

        let [x, y] = ["x", "y"].map(|axis| id(&mut code, &format!("block_id {axis}")));
        let Geometry { kind, workgroups, threads } = body(&mut code, x + y * GRID_WIDTH);
        if may_loop_long {
            check_loops(&mut code, messages);
        }
        let rest = format!(
            "({}) kernel attributes {{known_block_size = array<i32: {threads}, 1, 1>}} {{\n{}gpu.return\n}}\n}}\n",
            list(arguments),
            code.finish()
        );
        let name = format!("{kind}_{:.16}", Digest::of(rest.as_bytes()).to_string());
        on_subject(Kind::Dispatch, || format!("runs in the kernel `{name}`"));
        let text = format!("gpu.module @dispatch {{\ngpu.func @{name}{rest}");
        let grid = [workgroups.minimum(GRID_WIDTH), workgroups.div_ceil(GRID_WIDTH)];
        Dispatch { name, text, output, inputs, has_checks, parameters, grid, threads }
    }
}

/// The values that only the host has. Of sums and products it passes the factors, from which kernels make others.
fn from_the_host(roots: &[Expr]) -> Vec<Expr> {
    let is_passed = |part: Expr| {
        let is_arithmetic =
            matches!(part.head, Head::Sum(..) | Head::Product | Head::Quotient | Head::Remainder);
        part.is_uniform()
            && (part.has.host || part.depth > MAX_CONSTANT_DEPTH)
            && !is_arithmetic
            && !part.ty.is_complex()
    };
    expr::parts(roots, |part| !is_passed(part)).into_iter().filter(|&part| is_passed(part)).collect()
}

fn may_loop_long(store: &Store) -> bool {
    let folds = expr::parts(&store.exprs(), |part| part.has.fold).into_iter().filter_map(Fold::of);
    let in_turn = if gpu::collides_in_parallel(store) { 1.into() } else { expr::steps(&store.colliding) };
    let most = |steps: Expr| steps.upper_bound().and_then(Expr::as_int).unwrap_or(i64::MAX);
    folds.map(|fold| fold.steps()).chain([in_turn]).map(most).fold(1, i64::saturating_mul) > LONG_LOOP
}

/// Once a driver has ended a thread's loops, each further one has a single trip.
fn check_loops(code: &mut Kernel, messages: &mut Messages) {
    let status = code.memory.status.clone().expect("a kernel with checks has it");
    // No compiler can know this.
    let word = code.load(&status, 0.into());
    let trips = (word & word.like(1.0)).cast("arith.index_castui", Type::index()) + 2;
    let first = code.value(0.into());
    let count = code.carrying([0.into(), trips, 1.into()], &[first], &[Type::index()], |code, _, carried| {
        let count = code.local(carried[0], Type::index());
        vec![code.value(count + 1)]
    });
    let is_short = code.local(count[0], Type::index()).compare("ne", trips);
    let message =
        messages.number("the device has ended a long loop early, as lavapipe does after 65,535 trips");
    code.when(is_short, |code| Bindings::fail(code, message));
}

fn id(code: &mut Kernel, op: &str) -> Expr {
    let name = code.result(format_args!("gpu.{op}"));
    code.local(name, Type::index())
}

/// Writes what happens in one of so many workgroups. The last row of the grid may have more.
fn in_workgroup(code: &mut Kernel, id: Expr, count: Expr, write: impl FnOnce(&mut Kernel, Expr)) {
    let is_one_row = count.as_int().is_some_and(|count| count <= GRID_WIDTH);
    let workgroup = Expr::counter(count);
    code.when(if is_one_row { true.into() } else { id.compare("ult", count) }, |code| {
        code.set(&[workgroup], &[id]);
        write(code, workgroup);
    });
}

/// Stores the element for which the counters are set.
fn store_element(code: &mut Kernel, store: &Store) {
    let output = code.memory.output.clone().expect("it is bound first");
    code.when(store.mask, |code| {
        if store.value.depends_on(store.old) {
            let offset = code.value(store.offset);
            let old = code.load_at(&output, offset);
            code.bind(store.old, old);
        }
        code.store(&output, store.offset, store.value);
    });
}

/// The same, where other threads may store to that element too.
fn store_atomically(code: &mut Kernel, store: &Store) {
    let Array { name, ty, element } = code.memory.output.clone().expect("it is bound first");
    code.when(store.mask, |code| {
        // The atomic's own region may only compute.
        let parts = expr::parts(&[store.value], |part| part.depends_on(store.old));
        code.values(&Vec::from_iter(parts.into_iter().filter(|part| !part.depends_on(store.old))));
        let (offset, old, stored) = (code.value(store.offset), code.name(), stored_type(element));
        code.result(format_args!(
            "memref.generic_atomic_rmw {name}[{offset}] : {ty} {{\n^body({old}: {stored}):"
        ));
        code.scoped(|code| {
            let old = from_stored(code.local(old, stored), element);
            let old = code.value(old);
            code.bind(store.old, old);
            let new = code.value(to_stored(store.value));
            code.line(format_args!("memref.atomic_yield {new} : {stored}\n}}"));
        });
    });
}

/// The fold of a store that has just one, which each element runs by itself.
fn only_fold(store: &Store) -> Option<(Expr, Fold)> {
    let is_fold = |part: &Expr| matches!(part.head, Head::Fold(_));
    let folds = Vec::from_iter(expr::parts(&store.exprs(), |part| part.has.fold).into_iter().filter(is_fold));
    let is_plain = store.colliding.is_empty() && store.mask.as_bool() == Some(true);
    match folds[..] {
        [only] if is_plain && !only.depends_on(store.old) => Some((only, Fold::of(only)?)),
        _ => None,
    }
}

/// Whether some read in `exprs` moves by one element with each step of the counter.
fn is_contiguous(exprs: &[Expr], counter: Expr) -> bool {
    let moves_by_one = |part: &Expr| {
        matches!(part.head, Head::Read(_))
            && part.operands[1].stride(counter).and_then(Expr::as_int) == Some(1)
    };
    expr::parts(exprs, |part| part.has.load).iter().any(moves_by_one)
}

/// A size that is not known counts as large.
fn estimate(size: Expr) -> i64 {
    size.as_int().unwrap_or(1 << 10)
}

fn count(counters: &[Expr]) -> i64 {
    counters.iter().map(|counter| estimate(counter.size())).fold(1, i64::saturating_mul)
}
