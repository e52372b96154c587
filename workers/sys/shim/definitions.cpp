// What bufferization takes for a read, and an op that defines a tensor anew, without a write or a copy.
#include "shim.h"

#include <mlir/CAPI/IR.h>
#include <mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;
using namespace mlir::bufferization;

namespace {
struct Definition : BufferizableOpInterface::ExternalModel<Definition, tensor::BitcastOp> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &, const AnalysisState &) const { return op->hasAttr("kiln.reads"); }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &, const AnalysisState &) const { return false; }
  // The search for what made a tensor stops where this holds.
  bool resultBufferizesToMemoryWrite(Operation *, OpResult, const AnalysisState &) const { return true; }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &, const AnalysisState &) const {
    return {{op->getResult(0), BufferRelation::Equivalent}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter, const BufferizationOptions &options,
                          BufferizationState &state) const {
    FailureOr<Value> buffer = getBuffer(rewriter, op->getOperand(0), options, state);
    if (succeeded(buffer))
      replaceOpWithBufferizedValues(rewriter, op, *buffer);
    return buffer;
  }
};
} // namespace

void kilnBufferizeDefinitions(MlirContext context) { tensor::BitcastOp::attachInterface<Definition>(*unwrap(context)); }

bool kilnReadsTensor(MlirOperation op, unsigned index) {
  BufferizationOptions options;
  AnalysisState state(options);
  OpOperand &use = unwrap(op)->getOpOperand(index);
  auto isRead = [&](AliasingValue view) { return state.isValueRead(view.value); };
  return state.bufferizesToMemoryRead(use) ||
         (state.bufferizesToAliasOnly(use) && llvm::any_of(state.getAliasingValues(use), isRead));
}
