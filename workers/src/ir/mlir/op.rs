//! Ops, regions, blocks and values.

use super::{Attr, Location, Type, bytes, ffi, text};
use crate::report::{Failure, Place};
use kiln_llvm_sys as sys;
use std::{
    hash::{Hash, Hasher},
    iter::successors,
    marker::PhantomData,
};

macro_rules! handle {
    ($name:ident, $raw:ident) => {
        #[derive(Clone, Copy)]
        pub struct $name<'m>(pub(super) sys::$raw, PhantomData<&'m ()>);

        impl $name<'_> {
            pub(super) fn new(raw: sys::$raw) -> Option<Self> {
                (!raw.ptr.is_null()).then_some(Self(raw, PhantomData))
            }

            pub(super) fn of(raw: sys::$raw) -> Self {
                Self::new(raw).expect("MLIR returned a null handle")
            }
        }

        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.0.ptr == other.0.ptr
            }
        }

        impl Eq for $name<'_> {}

        impl Hash for $name<'_> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.0.ptr.hash(state);
            }
        }
    };
}

handle!(Op, MlirOperation);
handle!(Region, MlirRegion);
handle!(Block, MlirBlock);
handle!(Value, MlirValue);

pub(super) fn identifier(raw: sys::MlirIdentifier) -> &'static str {
    // SAFETY: the context owns identifiers, and is never freed.
    str::from_utf8(unsafe { bytes(sys::mlirIdentifierStr(raw)) }).unwrap_or("(not UTF-8)")
}

impl<'m> Op<'m> {
    pub fn name(self) -> &'static str {
        identifier(ffi!(mlirOperationGetName(self.0)))
    }

    pub fn dialect(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }

    pub fn is(self, name: &str) -> bool {
        self.name() == name
    }

    pub fn location(self) -> Location {
        Location(ffi!(mlirOperationGetLocation(self.0)))
    }

    pub fn set_location(self, location: Location) {
        ffi!(mlirOperationSetLocation(self.0, location.0));
    }

    pub fn place(self) -> Place {
        self.location().place()
    }

    /// The input is at fault, at this op.
    pub fn error(self, message: impl AsRef<str>) -> Failure {
        self.place().error(message)
    }

    /// The op as a message names it: as the user wrote it, and as it stands now if that differs.
    pub fn described(self) -> String {
        match self.location().original_op() {
            Some(written) if written != self.name() && self.dialect() != "kiln" => {
                format!("`{written}` (as `{}`)", self.name())
            }
            written => format!("`{}`", written.as_deref().unwrap_or(self.name())),
        }
    }

    pub fn operands(self) -> Vec<Value<'m>> {
        (0..ffi!(mlirOperationGetNumOperands(self.0)))
            .map(|at| Value::of(ffi!(mlirOperationGetOperand(self.0, at))))
            .collect()
    }

    pub fn operand(self, index: usize) -> Value<'m> {
        assert!((index as isize) < ffi!(mlirOperationGetNumOperands(self.0)));
        Value::of(ffi!(mlirOperationGetOperand(self.0, index as isize)))
    }

    pub fn set_operand(self, index: usize, value: Value<'m>) {
        assert!(index < self.operands().len());
        ffi!(mlirOperationSetOperand(self.0, index as isize, value.0));
    }

    pub fn results(self) -> Vec<Value<'m>> {
        (0..ffi!(mlirOperationGetNumResults(self.0)))
            .map(|at| Value::of(ffi!(mlirOperationGetResult(self.0, at))))
            .collect()
    }

    pub fn result(self) -> Value<'m> {
        self.results()[0]
    }

    /// The types of its operands and results.
    pub fn types(self) -> impl Iterator<Item = Type> {
        self.operands().into_iter().chain(self.results()).map(Value::ty)
    }

    pub fn successors(self) -> Vec<Block<'m>> {
        let count = ffi!(mlirOperationGetNumSuccessors(self.0));
        (0..count).map(|at| Block::of(ffi!(mlirOperationGetSuccessor(self.0, at)))).collect()
    }

    /// An attribute or a property.
    pub fn attr(self, name: &str) -> Option<Attr> {
        Attr::new(ffi!(mlirOperationGetAttributeByName(self.0, text(name))))
            .or_else(|| Attr::new(ffi!(mlirOperationGetDiscardableAttributeByName(self.0, text(name)))))
    }

    pub fn int(self, name: &str) -> Option<i64> {
        self.attr(name)?.as_int()
    }

    /// The integers of an attribute that is a list of them, and none if it is absent.
    pub fn ints(self, name: &str) -> Vec<i64> {
        self.attr(name).and_then(Attr::as_ints).unwrap_or_default()
    }

    pub fn attrs(self) -> Vec<(&'static str, Attr)> {
        let named = (0..ffi!(mlirOperationGetNumAttributes(self.0)))
            .map(|at| ffi!(mlirOperationGetAttribute(self.0, at)));
        named.map(|entry| (identifier(entry.name), Attr(entry.attribute))).collect()
    }

    pub fn set_attr(self, name: &str, value: Attr) {
        ffi!(mlirOperationSetAttributeByName(self.0, text(name), value.0));
    }

    /// Gives an argument of a `func.func` an attribute, unless it has one of that name.
    pub fn set_default_argument_attr(self, index: usize, name: &str, value: Attr) {
        assert!(self.is("func.func") && index < self.signature().0.len());
        let own = self.attr("arg_attrs").and_then(Attr::as_array).and_then(|all| all[index].get(name));
        ffi!(mlirFuncSetArgAttr(self.0, index as isize, text(name), own.unwrap_or(value).0));
    }

    pub fn remove_attr(self, name: &str) {
        ffi!(mlirOperationRemoveAttributeByName(self.0, text(name)));
    }

    /// The symbol that it defines.
    pub fn symbol(self) -> Option<&'static str> {
        self.attr("sym_name")?.as_str()
    }

    pub fn is_public(self) -> bool {
        self.attr("sym_visibility").and_then(Attr::as_str).is_none_or(|visibility| visibility == "public")
    }

    pub fn make_private(self) {
        self.set_attr("sym_visibility", Attr::string("private"));
    }

    /// Renames the symbol that it defines, and the uses of it under `scope`.
    pub fn rename(self, name: &str, scope: Op<'m>) {
        if let Some(old) = self.symbol() {
            ffi!(mlirSymbolTableReplaceAllSymbolUses(text(old), text(name), scope.0));
        }
        self.set_attr("sym_name", Attr::string(name));
    }

    pub fn regions(self) -> Vec<Region<'m>> {
        (0..ffi!(mlirOperationGetNumRegions(self.0)))
            .map(|at| Region::of(ffi!(mlirOperationGetRegion(self.0, at))))
            .collect()
    }

    /// The blocks of its first region.
    pub fn blocks(self) -> Vec<Block<'m>> {
        self.regions().first().map(|region| region.blocks()).unwrap_or_default()
    }

    /// The first block of its first region.
    pub fn body(self) -> Option<Block<'m>> {
        self.regions().first()?.entry()
    }

    /// The ops directly inside it.
    pub fn children(self) -> Vec<Op<'m>> {
        self.regions().into_iter().flat_map(Region::blocks).flat_map(Block::ops).collect()
    }

    /// It and all inside it, in the order of the text.
    pub fn walk(self) -> Vec<Op<'m>> {
        let (mut all, mut pending) = (Vec::new(), vec![self]);
        while let Some(op) = pending.pop() {
            all.push(op);
            pending.extend(op.children().into_iter().rev());
        }
        all
    }

    /// The ops called `name` among [`Op::walk`].
    pub fn find(self, name: &str) -> Vec<Op<'m>> {
        self.walk().into_iter().filter(|op| op.is(name)).collect()
    }

    pub fn block(self) -> Option<Block<'m>> {
        Block::new(ffi!(mlirOperationGetBlock(self.0)))
    }

    pub fn next(self) -> Option<Op<'m>> {
        self.block().and_then(|_| Op::new(ffi!(mlirOperationGetNextInBlock(self.0))))
    }

    pub fn parent(self) -> Option<Op<'m>> {
        Op::new(ffi!(mlirOperationGetParentOperation(self.0)))
    }

    /// The ops around it, innermost first.
    pub fn ancestors(self) -> impl Iterator<Item = Op<'m>> {
        successors(self.parent(), |op| op.parent())
    }

    /// The arguments and results of a function.
    pub fn signature(self) -> (Vec<Type>, Vec<Type>) {
        self.attr("function_type").and_then(|ty| ty.as_type()?.signature()).unwrap_or_default()
    }

    /// Its operands in the groups that `operandSegmentSizes` gives.
    pub fn operand_groups(self) -> Vec<Vec<Value<'m>>> {
        let (sizes, mut operands) = (self.ints("operandSegmentSizes"), self.operands().into_iter());
        sizes.into_iter().map(|size| operands.by_ref().take(size as usize).collect()).collect()
    }

    /// Puts a block of its own on each edge from this branch, which then passes no operands itself.
    pub fn split_edges(self) {
        ffi!(kilnSplitEdges(self.0));
    }

    /// Whether that operand is a tensor whose elements it may read, itself or through a view.
    pub fn reads_tensor(self, index: usize) -> bool {
        self.operand(index).ty().is_tensor() && ffi!(kilnReadsTensor(self.0, index as u32))
    }

    /// Whether it is valid. If not, the reason has been reported.
    pub fn verify(self) -> bool {
        ffi!(mlirOperationVerify(self.0))
    }

    /// A deep copy that is in no block.
    pub fn duplicate(self) -> Op<'m> {
        Op::of(ffi!(mlirOperationClone(self.0)))
    }

    /// A copy with empty regions that is in no block. It must have no operands.
    pub fn duplicate_head(self) -> Op<'m> {
        Op::of(ffi!(kilnCloneWithoutRegions(self.0)))
    }

    /// The symbols that its own attributes refer to, but for those in another scope.
    pub fn symbol_uses(self) -> Vec<String> {
        let mut names = Vec::new();
        super::pieces(
            |each, data| ffi!(kilnEachSymbolUse(self.0, each, data)),
            |name| names.push(String::from_utf8_lossy(name).into()),
        );
        names
    }

    /// Gives it and each op inside it, and the arguments of their blocks, the location that `choose` picks.
    pub fn relocate(self, mut choose: impl FnMut(Op<'m>) -> Location) {
        for op in self.walk() {
            let location = choose(op);
            op.set_location(location);
            for argument in op.regions().into_iter().flat_map(Region::blocks).flat_map(Block::arguments) {
                ffi!(mlirBlockArgumentSetLocation(argument.0, location.0));
            }
        }
    }

    /// Passes its bytecode to `each`, in pieces.
    pub fn write_bytecode(self, each: impl FnMut(&[u8])) {
        super::pieces(|write, data| ffi!(mlirOperationWriteBytecode(self.0, write, data)), each);
    }

    /// Takes it out of the module. Its results must have lost their uses.
    pub fn erase(self) {
        ffi!(kilnDetach(self.0));
    }

    pub fn replace(self, values: &[Value<'m>]) {
        assert_eq!(self.results().len(), values.len());
        for (old, &new) in self.results().into_iter().zip(values) {
            old.replace(new);
        }
        self.erase();
    }

    /// The binary of a `spirv.module`.
    pub fn serialize_spirv(self) -> Option<Vec<u8>> {
        let mut done = false;
        let binary = super::collect(|write, data| {
            done = self.is("spirv.module") && ffi!(kilnSerializeSPIRV(self.0, write, data))
        });
        done.then_some(binary)
    }
}

impl<'m> Region<'m> {
    pub fn entry(self) -> Option<Block<'m>> {
        Block::new(ffi!(mlirRegionGetFirstBlock(self.0)))
    }

    pub fn blocks(self) -> Vec<Block<'m>> {
        successors(self.entry(), |block| Block::new(ffi!(mlirBlockGetNextInRegion(block.0)))).collect()
    }

    pub fn add_block(self) -> Block<'m> {
        let block = Block::of(ffi!(mlirBlockCreate(0, std::ptr::null(), std::ptr::null())));
        ffi!(mlirRegionAppendOwnedBlock(self.0, block.0));
        block
    }

    /// Moves all blocks of `source` into this region, which must be empty.
    pub fn take_blocks(self, source: Region<'m>) {
        assert!(self.entry().is_none());
        ffi!(mlirRegionTakeBody(self.0, source.0));
    }
}

impl<'m> Block<'m> {
    pub fn first(self) -> Option<Op<'m>> {
        Op::new(ffi!(mlirBlockGetFirstOperation(self.0)))
    }

    pub fn ops(self) -> Vec<Op<'m>> {
        successors(self.first(), |op| op.next()).collect()
    }

    pub fn last(self) -> Option<Op<'m>> {
        Op::new(ffi!(mlirBlockGetTerminator(self.0))).or_else(|| self.ops().pop())
    }

    pub fn parent(self) -> Option<Op<'m>> {
        Op::new(ffi!(mlirBlockGetParentOperation(self.0)))
    }

    /// The blocks that branch to it.
    pub fn predecessors(self) -> Vec<Block<'m>> {
        (0..ffi!(mlirBlockGetNumPredecessors(self.0)))
            .map(|at| Block::of(ffi!(mlirBlockGetPredecessor(self.0, at))))
            .collect()
    }

    pub fn region(self) -> Option<Region<'m>> {
        Region::new(ffi!(mlirBlockGetParentRegion(self.0)))
    }

    pub fn arguments(self) -> Vec<Value<'m>> {
        (0..ffi!(mlirBlockGetNumArguments(self.0)))
            .map(|at| Value::of(ffi!(mlirBlockGetArgument(self.0, at))))
            .collect()
    }

    pub fn add_argument(self, ty: Type, location: Location) -> Value<'m> {
        Value::of(ffi!(mlirBlockAddArgument(self.0, ty.0, location.0)))
    }

    /// Removes the arguments in `range`, which must be unused. They are not freed.
    pub fn erase_arguments(self, range: std::ops::Range<usize>) {
        assert!(self.arguments()[range.clone()].iter().all(|argument| argument.uses().is_empty()));
        for index in range.rev() {
            ffi!(kilnDetachArgument(self.0, index as u32));
        }
    }
}

impl<'m> Value<'m> {
    pub fn ty(self) -> Type {
        Type(ffi!(mlirValueGetType(self.0)))
    }

    pub fn set_type(self, ty: Type) {
        ffi!(mlirValueSetType(self.0, ty.0));
    }

    /// The op whose result it is.
    pub fn definition(self) -> Option<Op<'m>> {
        ffi!(mlirValueIsAOpResult(self.0)).then(|| Op::of(ffi!(mlirOpResultGetOwner(self.0))))
    }

    /// The op whose result it is, or whose region it is an argument of.
    pub fn owner(self) -> Option<Op<'m>> {
        self.definition().or_else(|| Block::of(ffi!(mlirBlockArgumentGetOwner(self.0))).parent())
    }

    /// The block that it is defined in.
    pub fn block(self) -> Option<Block<'m>> {
        self.definition().map_or_else(|| Block::new(ffi!(mlirBlockArgumentGetOwner(self.0))), Op::block)
    }

    /// Each op that uses it, and as which operand.
    pub fn uses(self) -> Vec<(Op<'m>, usize)> {
        let present = |operand: sys::MlirOpOperand| (!operand.ptr.is_null()).then_some(operand);
        successors(present(ffi!(mlirValueGetFirstUse(self.0))), |&operand| {
            present(ffi!(mlirOpOperandGetNextUse(operand)))
        })
        .map(|operand| {
            (
                Op::of(ffi!(mlirOpOperandGetOwner(operand))),
                ffi!(mlirOpOperandGetOperandNumber(operand)) as usize,
            )
        })
        .collect()
    }

    pub fn replace(self, new: Value<'m>) {
        ffi!(mlirValueReplaceAllUsesOfWith(self.0, new.0));
    }

    /// Its value, if an integer constant defines it.
    pub fn constant(self) -> Option<i64> {
        self.definition().filter(|op| op.name().ends_with(".constant"))?.int("value")
    }
}
