// Teaches bufferization an op that reads a tensor and defines it anew, without a write or a copy. Upstream has none.
#include "shim.h"

#include <mlir/CAPI/IR.h>
#include <mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;
using namespace mlir::bufferization;

namespace {
struct Definition : BufferizableOpInterface::ExternalModel<Definition, tensor::BitcastOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &, const AnalysisState &) const { return true; }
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
