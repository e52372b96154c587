// Upstream's rewrites that no pass offers by themselves.
#include "shim.h"

#include <mlir/CAPI/IR.h>
#include <mlir/CAPI/Support.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/Dialect/SparseTensor/Transforms/Passes.h>
#include <mlir/Dialect/Vector/Transforms/LoweringPatterns.h>
#include <mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

using namespace mlir;

// Upstream has these only among patterns that move products into sums, and lose the sign of a zero.
static void populateSparsePattern(RewritePatternSet &patterns, StringRef name) {
  RewritePatternSet all(patterns.getContext());
  populatePreSparsificationRewriting(all);
  for (auto &pattern : all.getNativePatterns())
    if (pattern->getDebugName().ends_with(name))
      patterns.add(std::move(pattern));
}

static bool populate(RewritePatternSet &patterns, StringRef name) {
  using namespace vector;
  if (name == "bitcast")
    populateVectorBitCastLoweringPatterns(patterns);
  else if (name == "broadcast")
    populateVectorBroadcastLoweringPatterns(patterns);
  else if (name == "mask-rows")
    populateVectorMaskOpLoweringPatterns(patterns);
  else if (name == "mask-lanes-32" || name == "mask-lanes-64")
    populateVectorMaskMaterializationPatterns(patterns, /*force32BitVectorIndices=*/name.ends_with("32"));
  else if (name == "shape-cast")
    populateVectorShapeCastLoweringPatterns(patterns);
  else if (name == "interleave")
    populateVectorInterleaveLoweringPatterns(patterns);
  else if (name == "transpose")
    populateVectorTransposeLoweringPatterns(patterns, VectorTransposeLowering::EltWise);
  else if (name == "strided-slice")
    populateVectorInsertExtractStridedSliceTransforms(patterns);
  else if (name == "step")
    populateVectorStepLoweringPatterns(patterns);
  else if (name == "fma")
    populateVectorRankReducingFMAPattern(patterns);
  else if (name == "scan")
    populateVectorScanLoweringPatterns(patterns);
  else if (name == "from-elements")
    populateVectorFromElementsUnrollPatterns(patterns);
  else if (name == "to-elements")
    populateVectorToElementsUnrollPatterns(patterns);
  else if (name == "sparse-loops")
    populateSparsificationPatterns(patterns);
  else if (name == "sparse-print")
    populateSparsePattern(patterns, "::PrintRewriter");
  else if (name == "sparse-reduction")
    populateSparsePattern(patterns, "::GenSemiRingReduction");
  else if (name == "sparse-select")
    populateSparsePattern(patterns, "::GenSemiRingSelect");
  else
    return false;
  return true;
}

bool kilnApplyPatterns(MlirOperation op, const MlirStringRef *names, size_t count) {
  RewritePatternSet patterns(unwrap(op)->getContext());
  for (MlirStringRef name : ArrayRef(names, count))
    if (!populate(patterns, unwrap(name)))
      return false;
  // What does not converge is reported later, as an op that was not lowered.
  (void)applyPatternsGreedily(unwrap(op), std::move(patterns));
  return true;
}

void kilnLinalgToLoops(MlirOperation root) {
  SmallVector<linalg::LinalgOp> ops;
  unwrap(root)->walk([&](linalg::LinalgOp op) { ops.push_back(op); });
  IRRewriter rewriter(unwrap(root)->getContext());
  for (linalg::LinalgOp op : ops) {
    rewriter.setInsertionPoint(op);
    if (op.hasPureBufferSemantics() && succeeded(linalg::linalgOpToLoops(rewriter, op)))
      rewriter.eraseOp(op);
  }
}

void kilnSplitEdges(MlirOperation op) {
  auto branch = dyn_cast<BranchOpInterface>(unwrap(op));
  if (!branch)
    return;
  OpBuilder builder(branch.getContext());
  for (unsigned index = 0; index < branch->getNumSuccessors(); index++) {
    SuccessorOperands operands = branch.getSuccessorOperands(index);
    Block *target = branch->getSuccessor(index);
    branch->setSuccessor(builder.createBlock(target), index);
    cf::BranchOp::create(builder, branch.getLoc(), target, operands.getForwardedOperands());
    operands.erase(0, operands.size());
  }
}
