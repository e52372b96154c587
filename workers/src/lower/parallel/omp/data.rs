//! The clauses `private` and `reduction`: a thread's own copies of variables, as their declarations make them.
//!
//! ```mlir
//! reduction(@add %sum -> %own) { ... }  =>  %own = alloca; store 0, %own
//!                                           ...
//!                                           GOMP_atomic_start(); store (load %sum + load %own), %sum; GOMP_atomic_end()
//! ```

use super::clauses;
use crate::{
    ir::mlir::{Attr, Builder, Module, Op, Type, Value},
    lower::{
        parallel::{
            memory::{self, Variable},
            outline::splice,
        },
        runtime::{self, pointer},
    },
    report::Result,
};

/// The regions of `omp.private`.
const INITIALIZE: usize = 0;
const COPY: usize = 1;
const RELEASE: usize = 2;

/// Those of `omp.declare_reduction`.
const ALLOCATE: usize = 0;
const NEUTRAL: usize = 1;
const COMBINE: usize = 2;
const CLEAN_UP: usize = 4;

pub struct Copies<'m> {
    op: Op<'m>,
    private: Vec<Own<'m>>,
    reduced: Vec<Own<'m>>,
    /// The memory of a task's copies, which are made before it starts and outlive their maker.
    on_heap: Vec<Value<'m>>,
}

struct Own<'m> {
    declaration: Op<'m>,
    original: Value<'m>,
    copy: Value<'m>,
    /// The declaration's regions take addresses, and not values.
    by_reference: bool,
}

/// Puts a copy of a declaration's region at `at`. It gives `None` if the region is empty or yields nothing.
fn run<'m>(
    at: Builder<'m>,
    declaration: Op<'m>,
    region: usize,
    arguments: &[Value<'m>],
) -> Option<Value<'m>> {
    declaration.regions()[region].entry()?;
    splice(at, declaration.duplicate().regions()[region], arguments).pop()
}

fn type_of(declaration: Op) -> Type {
    declaration.attr("type").and_then(Attr::as_type).expect("it is verified")
}

/// Each variable of the clause, with its declaration.
fn declared<'m>(op: Op<'m>, clause: &str, module: &'m Module) -> Result<Vec<(Value<'m>, Op<'m>)>> {
    let symbols = op.attr(&format!("{clause}_syms")).and_then(Attr::as_array).unwrap_or_default();
    let find = |(n, variable)| {
        let declaration = symbols.get(n).and_then(|symbol: &Attr| module.symbol(symbol.as_symbol()?.1));
        let missing =
            || op.error(format!("{} has a `{clause}` variable without a declaration", op.described()));
        Ok((variable, declaration.filter(|&it| super::is_declaration(it)).ok_or_else(missing)?))
    };
    clauses::all(op, clause).into_iter().enumerate().map(find).collect()
}

impl<'m> Copies<'m> {
    pub fn make(at: Builder<'m>, op: Op<'m>, module: &'m Module) -> Result<Copies<'m>> {
        let mut this = Copies { op, private: Vec::new(), reduced: Vec::new(), on_heap: Vec::new() };
        for (original, declaration) in declared(op, "private", module)? {
            let memory = this.allocate(at, original, type_of(declaration))?;
            let copy = run(at, declaration, INITIALIZE, &[original, memory]).unwrap_or(memory);
            let copy = run(at, declaration, COPY, &[original, copy]).unwrap_or(copy);
            this.private.push(Own { declaration, original, copy, by_reference: true });
        }
        // No thread may write to an original while another has yet to read it.
        let mut has_read = op.attr("private_needs_barrier").is_some();
        let flags = op.attr("reduction_byref").map(|flags| flags.to_string()).unwrap_or_default();
        for (n, (original, declaration)) in declared(op, "reduction", module)?.into_iter().enumerate() {
            let by_reference = flags.split(',').nth(n).is_some_and(|flag| flag.contains("true"));
            let reads_original = !declaration.regions()[NEUTRAL].blocks()[0].arguments()[0].uses().is_empty();
            has_read |= reads_original;
            let copy = if by_reference {
                let memory = run(memory::start_of_function(op), declaration, ALLOCATE, &[]);
                let made =
                    run(at, declaration, NEUTRAL, &Vec::from_iter([original].into_iter().chain(memory)));
                memory.or(made)
            } else {
                let ty = type_of(declaration);
                let memory = Variable { address: this.allocate(at, original, ty)?, ty };
                let is_scalar = !original.ty().is_memref() || original.ty().count() == Some(1);
                let given =
                    if reads_original { Variable { address: original, ty }.load(at) } else { at.poison(ty) };
                let neutral = run(at, declaration, NEUTRAL, &[given]).filter(|_| is_scalar);
                neutral.map(|neutral| memory.store(at, neutral)).map(|_| memory.address)
            };
            let copy = copy.ok_or_else(|| {
                op.error(format!("{} cannot reduce a `{}` so", op.described(), original.ty()))
            })?;
            this.reduced.push(Own { declaration, original, copy, by_reference });
        }
        if has_read && this.is_of_team() {
            runtime::call(at, "GOMP_barrier", &[]);
        }
        Ok(this)
    }

    /// Whether all threads of the team make copies.
    fn is_of_team(&self) -> bool {
        matches!(self.op.name(), "omp.parallel" | "omp.wsloop" | "omp.sections")
    }

    /// Memory for a copy of `original`, which as a pointer points to a `ty`.
    fn allocate(&mut self, at: Builder<'m>, original: Value<'m>, ty: Type) -> Result<Value<'m>> {
        let (op, given, is_task) = (self.op, original.ty(), self.op.is("omp.task"));
        let is_fixed = given.has_identity_layout() && given.count().is_some();
        let memory = match is_task {
            true if given == pointer() => {
                let layout = [memory::alignment_of(at, ty), memory::size_of(at, ty)];
                runtime::get(at, "aligned_alloc", &layout, given)
            }
            true if is_fixed => at.allocate("memref.alloc", given, &[]),
            false if given == pointer() => Variable::on_stack(op, ty).address,
            false if is_fixed => memory::start_of_function(op).allocate("memref.alloca", given, &[]),
            _ => {
                let why = format!("{} cannot make a private copy of a `{given}`", op.described());
                return Err(op
                    .error(why)
                    .note("it takes an `!llvm.ptr`, or a memref of a static shape and the plain layout"));
            }
        };
        self.on_heap.extend(is_task.then_some(memory));
        Ok(memory)
    }

    /// For the entry of the op's region.
    pub fn arguments(&self) -> Vec<Value<'m>> {
        self.private.iter().chain(&self.reduced).map(|own| own.copy).collect()
    }

    /// Combines the reductions into their originals, and releases all copies.
    pub fn finish(self, at: Builder<'m>) {
        let locked = |name| {
            if self.is_of_team() && !self.reduced.is_empty() {
                runtime::call(at, name, &[]);
            }
        };
        locked("GOMP_atomic_start");
        for &Own { declaration, original, copy, by_reference } in &self.reduced {
            if by_reference {
                run(at, declaration, COMBINE, &[original, copy]);
            } else {
                let [total, part] =
                    [original, copy].map(|address| Variable { address, ty: type_of(declaration) });
                run(at, declaration, COMBINE, &[total.load(at), part.load(at)])
                    .map(|sum| total.store(at, sum));
            }
        }
        locked("GOMP_atomic_end");
        for own in &self.reduced {
            let whole = Variable { address: own.copy, ty: type_of(own.declaration) };
            run(at, own.declaration, CLEAN_UP, &[if own.by_reference { own.copy } else { whole.load(at) }]);
        }
        self.private.iter().for_each(|own| _ = run(at, own.declaration, RELEASE, &[own.copy]));
        for memory in self.on_heap {
            match memory.ty().is_memref() {
                true => _ = at.op("memref.dealloc", &[memory], &[], &[]),
                false => runtime::call(at, "free", &[memory]),
            }
        }
    }
}
