//! Making ops at a point in a block.

use super::{Attr, Block, Location, Op, Region, Type, Value, context::context, ffi, module, text};

/// `arith::CmpIPredicate` and `arith::CmpFPredicate`, by value.
pub const INTEGER_PREDICATES: [&str; 10] =
    ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
pub const FLOAT_PREDICATES: [&str; 15] = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno",
];

/// Inserts ops before `next`, or at the end of `block`. All get one location.
#[derive(Clone, Copy)]
pub struct Builder<'m> {
    block: Block<'m>,
    next: Option<Op<'m>>,
    location: Location,
}

impl<'m> Builder<'m> {
    pub fn before(op: Op<'m>) -> Builder<'m> {
        Builder { block: op.block().expect("the op is in a block"), next: Some(op), location: op.location() }
    }

    pub fn after(op: Op<'m>) -> Builder<'m> {
        Builder { next: op.next(), ..Builder::before(op) }
    }

    pub fn at_start(block: Block<'m>, location: Location) -> Builder<'m> {
        Builder { block, next: block.first(), location }
    }

    pub fn at_end(block: Block<'m>, location: Location) -> Builder<'m> {
        Builder { block, next: None, location }
    }

    /// Moves `op` here, from wherever it is.
    pub fn insert(self, op: Op<'m>) -> Op<'m> {
        if self.next == Some(op) {
            return op;
        }
        if op.block().is_some() {
            ffi!(mlirOperationRemoveFromParent(op.0));
        }
        match self.next {
            Some(next) => {
                assert!(next.block() == Some(self.block), "the builder's place is gone");
                ffi!(mlirBlockInsertOwnedOperationBefore(self.block.0, next.0, op.0));
            }
            None => ffi!(mlirBlockAppendOwnedOperation(self.block.0, op.0)),
        }
        op
    }

    /// An op with `regions` empty regions.
    pub fn with_regions(
        self,
        name: &str,
        operands: &[Value<'m>],
        results: &[Type],
        attrs: &[(&str, Attr)],
        regions: usize,
    ) -> Op<'m> {
        let mut state = ffi!(mlirOperationStateGet(text(name), self.location.0));
        for operand in operands {
            ffi!(mlirOperationStateAddOperands(&mut state, 1, &operand.0));
        }
        for result in results {
            ffi!(mlirOperationStateAddResults(&mut state, 1, &result.0));
        }
        for (name, value) in attrs {
            let name = ffi!(mlirIdentifierGet(context(), text(name)));
            let named = ffi!(mlirNamedAttributeGet(name, value.0));
            ffi!(mlirOperationStateAddAttributes(&mut state, 1, &named));
        }
        for _ in 0..regions {
            let region = ffi!(mlirRegionCreate());
            ffi!(mlirOperationStateAddOwnedRegions(&mut state, 1, &region));
        }
        self.insert(Op::of(ffi!(mlirOperationCreate(&mut state))))
    }

    pub fn op(self, name: &str, operands: &[Value<'m>], results: &[Type], attrs: &[(&str, Attr)]) -> Op<'m> {
        self.with_regions(name, operands, results, attrs, 0)
    }

    /// A `cf.br`.
    pub fn jump(self, target: Block<'m>, arguments: &[Value<'m>]) {
        let mut state = ffi!(mlirOperationStateGet(text("cf.br"), self.location.0));
        arguments.iter().for_each(|argument| ffi!(mlirOperationStateAddOperands(&mut state, 1, &argument.0)));
        ffi!(mlirOperationStateAddSuccessors(&mut state, 1, &target.0));
        self.insert(Op::of(ffi!(mlirOperationCreate(&mut state))));
    }

    /// A `cf.cond_br` between blocks without arguments.
    pub fn branch(self, condition: Value<'m>, taken: Block<'m>, otherwise: Block<'m>) {
        let mut state = ffi!(mlirOperationStateGet(text("cf.cond_br"), self.location.0));
        ffi!(mlirOperationStateAddOperands(&mut state, 1, &condition.0));
        ffi!(mlirOperationStateAddSuccessors(&mut state, 2, [taken.0, otherwise.0].as_ptr()));
        let op = self.insert(Op::of(ffi!(mlirOperationCreate(&mut state))));
        op.set_attr("operandSegmentSizes", Attr::segments(&[1, 0, 0]));
    }

    /// The one result of an op without attributes.
    pub fn value(self, name: &str, operands: &[Value<'m>], result: Type) -> Value<'m> {
        self.op(name, operands, &[result], &[]).result()
    }

    /// A constant with this number in it, or in each element.
    pub fn constant(self, ty: Type, number: Attr) -> Value<'m> {
        self.op("arith.constant", &[], &[ty], &[("value", number.splat(ty))]).result()
    }

    pub fn int(self, ty: Type, value: i64) -> Value<'m> {
        self.constant(ty, Attr::int(ty.element(), value))
    }

    pub fn float(self, ty: Type, value: f64) -> Value<'m> {
        self.constant(ty, Attr::float(ty.element(), value))
    }

    pub fn index(self, value: i64) -> Value<'m> {
        self.int(Type::index(), value)
    }

    /// An arithmetic op whose result has the type of its operands.
    pub fn binary(self, name: &str, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        self.value(name, &[left, right], left.ty())
    }

    /// The same, with an integer constant on the right.
    pub fn by(self, name: &str, left: Value<'m>, right: i64) -> Value<'m> {
        self.binary(name, left, self.int(left.ty(), right))
    }

    /// `arith.cmpi` or `arith.cmpf`, with a predicate such as `slt` or `oeq`.
    pub fn compare(self, predicate: &str, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        let (name, all) = match left.ty().element().float_bits() {
            Some(_) => ("arith.cmpf", &FLOAT_PREDICATES[..]),
            None => ("arith.cmpi", &INTEGER_PREDICATES[..]),
        };
        let number = all.iter().position(|known| *known == predicate).expect("it is a predicate");
        let attrs = [("predicate", Attr::int(Type::int(64), number as i64))];
        self.op(name, &[left, right], &[left.ty().with_element(Type::int(1))], &attrs).result()
    }

    /// The same, with an integer constant on the right.
    pub fn compare_to(self, predicate: &str, left: Value<'m>, right: i64) -> Value<'m> {
        self.compare(predicate, left, self.int(left.ty(), right))
    }

    /// A value that is never looked at.
    pub fn poison(self, ty: Type) -> Value<'m> {
        self.op("ub.poison", &[], &[ty], &[("value", Attr::parse("#ub.poison"))]).result()
    }

    /// A `memref.alloc` or `memref.alloca`, with the sizes that `ty` leaves open.
    pub fn allocate(self, name: &str, ty: Type, sizes: &[Value<'m>]) -> Value<'m> {
        self.op(name, sizes, &[ty], &[("operandSegmentSizes", Attr::segments(&[sizes.len(), 0]))]).result()
    }

    pub fn select(self, condition: Value<'m>, chosen: Value<'m>, otherwise: Value<'m>) -> Value<'m> {
        self.value("arith.select", &[condition, chosen, otherwise], chosen.ty())
    }

    /// Gives `region` a block with arguments of these types. Returns its end, and the arguments.
    pub fn block(self, region: Region<'m>, types: &[Type]) -> (Builder<'m>, Vec<Value<'m>>) {
        let block = region.add_block();
        let arguments = types.iter().map(|&ty| block.add_argument(ty, self.location)).collect();
        (Builder::at_end(block, self.location), arguments)
    }

    /// Moves the ops of `block` here, with `arguments` for its own. Returns its terminator, which stays.
    pub fn inline(self, block: Block<'m>, arguments: &[Value<'m>]) -> Op<'m> {
        block.arguments().into_iter().zip(arguments).for_each(|(own, &given)| own.replace(given));
        let mut ops = block.ops();
        let end = ops.pop().expect("a block has a terminator");
        ops.into_iter().for_each(|op| _ = self.insert(op));
        end
    }

    /// `value` as a `ty`, by the op `name` unless it already is one.
    pub fn cast(self, name: &str, value: Value<'m>, ty: Type) -> Value<'m> {
        if value.ty() == ty { value } else { self.value(name, &[value], ty) }
    }

    /// A `func.func` without blocks.
    pub fn function(self, name: &str, ty: Type) -> Op<'m> {
        self.with_regions(
            "func.func",
            &[],
            &[],
            &[("sym_name", Attr::string(name)), ("function_type", Attr::of_type(ty))],
            1,
        )
    }

    /// Inserts ops written as text, in which `%NAME` is the input of that name, and returns the
    /// last. A user's names must not go into `source`: set them as attributes afterwards.
    pub fn text(self, inputs: &[(&str, Value<'m>)], source: &str) -> Op<'m> {
        let arguments: Vec<String> =
            inputs.iter().map(|(name, value)| format!("%{name}: {}", value.ty())).collect();
        let source =
            format!("\"kiln.text\"() ({{\n^entry({}):\n{source}\n}}) : () -> ()", arguments.join(", "));
        let parsed = module::parse(source.clone().into_bytes(), "", false);
        let parsed = Op::new(parsed).unwrap_or_else(|| panic!("{:?} in {source}", crate::report::take()));
        let block = parsed.children()[0].blocks()[0];
        for (argument, (_, value)) in block.arguments().into_iter().zip(inputs) {
            argument.replace(*value);
        }
        parsed.relocate(|_| self.location);
        block.ops().into_iter().map(|op| self.insert(op)).reduce(|_, last| last).expect("the text has an op")
    }
}
