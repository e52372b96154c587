// Functions of MLIR that the worker defines again. `build/archives.rs` has the linker bind MLIR's own calls of them
// to these, which is the only way to reach what every pass and the parser do without being asked.
#include "shim.h"

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/CAPI/IR.h>
#include <mlir/IR/AffineExpr.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

static bool (*mayFold)(MlirOperation);
static bool foldWasCalled, sumWasCalled, simplifyWasCalled;

// A constant tells its value by folding.
LogicalResult Operation::fold(ArrayRef<Attribute> operands, SmallVectorImpl<OpFoldResult> &results) {
  foldWasCalled = true;
  if (!hasTrait<OpTrait::ConstantLike>() && !mayFold(wrap(this)))
    return failure();
  return getName().foldHook(this, operands, results);
}

LogicalResult Operation::fold(SmallVectorImpl<OpFoldResult> &results) {
  SmallVector<Attribute> constants;
  for (Value operand : getOperands()) {
    SmallVector<OpFoldResult, 1> value;
    Operation *source = operand.getDefiningOp();
    bool known = source && source->hasTrait<OpTrait::ConstantLike>() && succeeded(source->fold({}, value));
    constants.push_back(known ? dyn_cast<Attribute>(value[0]) : Attribute());
  }
  return fold(constants, results);
}

// Upstream's also drops arguments of blocks, and merges blocks with the same ops. On a GPU that would join
// the lanes of both sides of a branch.
LogicalResult mlir::simplifyRegions(RewriterBase &rewriter, MutableArrayRef<Region> regions, bool) {
  simplifyWasCalled = true;
  return eraseUnreachableBlocks(rewriter, regions);
}

extern "C" void *kilnUpstreamSum(const AffineExpr *, AffineExpr);

// Upstream takes `x + ((x floordiv q) * q - 1)` for `x mod q`: it sees the -1, and assumes a product.
// So a constant never stays inside the right half of a sum.
AffineExpr AffineExpr::operator+(AffineExpr other) const {
  sumWasCalled = true;
  auto right = dyn_cast<AffineBinaryOpExpr>(other);
  if (right && right.getKind() == AffineExprKind::Add && isa<AffineConstantExpr>(right.getRHS()))
    return (*this + right.getLHS()) + right.getRHS();
  return getFromOpaquePointer(kilnUpstreamSum(this, other));
}

AffineExpr AffineExpr::operator-(AffineExpr other) const { return *this + (-other); }

bool kilnOverrideRewrites(MlirContext handle, bool (*allows)(MlirOperation)) {
  MLIRContext *context = unwrap(handle);
  mayFold = allows;
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(context));
  module->getBody()->push_back(ModuleOp::create(UnknownLoc::get(context)));
  (void)applyPatternsGreedily(*module, FrozenRewritePatternSet());
  parseAttribute("affine_map<(a, b) -> (a + b)>", context);
  return foldWasCalled && sumWasCalled && simplifyWasCalled;
}
