// The ops of the `ptr` dialect that upstream does not convert to the `llvm` dialect, each as its twin there.
//
//   ptr.load volatile %p : !ptr.ptr<#ptr.generic_space> -> f32  =>  llvm.load volatile %p : !llvm.ptr -> f32
#include <mlir/Conversion/LLVMCommon/Pattern.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Ptr/IR/PtrOps.h>

using namespace mlir;

namespace {
// The two dialects number them differently.
LLVM::AtomicOrdering ordering(ptr::AtomicOrdering own) {
  return *LLVM::symbolizeAtomicOrdering(ptr::stringifyAtomicOrdering(own));
}

// Each gets the op, its converted operands, and the converted type of its result.
Operation *twin(OpBuilder &at, ptr::LoadOp op, ptr::LoadOpAdaptor in, Type type) {
  return LLVM::LoadOp::create(at, op.getLoc(), type, in.getPtr(), op.getAlignment().value_or(0), op.getVolatile_(),
                              op.getNontemporal(), op.getInvariant(), op.getInvariantGroup(), ordering(op.getOrdering()),
                              op.getSyncscope().value_or(""));
}

Operation *twin(OpBuilder &at, ptr::StoreOp op, ptr::StoreOpAdaptor in, Type) {
  return LLVM::StoreOp::create(at, op.getLoc(), in.getValue(), in.getPtr(), op.getAlignment().value_or(0),
                               op.getVolatile_(), op.getNontemporal(), op.getInvariantGroup(), ordering(op.getOrdering()),
                               op.getSyncscope().value_or(""));
}

Operation *twin(OpBuilder &at, ptr::MaskedLoadOp op, ptr::MaskedLoadOpAdaptor in, Type type) {
  return LLVM::MaskedLoadOp::create(at, op.getLoc(), type, in.getPtr(), in.getMask(), in.getPassthrough(),
                                    op.getAlignment().value_or(1));
}

Operation *twin(OpBuilder &at, ptr::MaskedStoreOp op, ptr::MaskedStoreOpAdaptor in, Type) {
  return LLVM::MaskedStoreOp::create(at, op.getLoc(), in.getValue(), in.getPtr(), in.getMask(),
                                     op.getAlignment().value_or(1));
}

Operation *twin(OpBuilder &at, ptr::GatherOp op, ptr::GatherOpAdaptor in, Type type) {
  return LLVM::masked_gather::create(at, op.getLoc(), type, in.getPtrs(), in.getMask(), in.getPassthrough(),
                                     op.getAlignment().value_or(1));
}

Operation *twin(OpBuilder &at, ptr::ScatterOp op, ptr::ScatterOpAdaptor in, Type) {
  return LLVM::masked_scatter::create(at, op.getLoc(), in.getValue(), in.getPtrs(), in.getMask(),
                                      op.getAlignment().value_or(1));
}

// Upstream's takes no vector of pointers, and gives one pointer for a vector of offsets.
Operation *twin(OpBuilder &at, ptr::PtrAddOp op, ptr::PtrAddOpAdaptor in, Type type) {
  return LLVM::GEPOp::create(at, op.getLoc(), type, at.getI8Type(), in.getBase(), in.getOffset());
}

Operation *twin(OpBuilder &at, ptr::PtrDiffOp op, ptr::PtrDiffOpAdaptor in, Type type) {
  auto lanes = dyn_cast<VectorType>(type);
  Type wide = lanes ? Type(lanes.clone(at.getI64Type())) : at.getI64Type();
  Value left = LLVM::PtrToIntOp::create(at, op.getLoc(), wide, in.getLhs());
  Value right = LLVM::PtrToIntOp::create(at, op.getLoc(), wide, in.getRhs());
  Operation *bytes = LLVM::SubOp::create(at, op.getLoc(), left, right);
  if (type == wide)
    return bytes;
  if ((lanes ? lanes.getElementType() : type).getIntOrFloatBitWidth() < 64)
    return LLVM::TruncOp::create(at, op.getLoc(), type, bytes->getResult(0));
  return LLVM::SExtOp::create(at, op.getLoc(), type, bytes->getResult(0));
}

Operation *twin(OpBuilder &at, ptr::ConstantOp op, ptr::ConstantOpAdaptor, Type type) {
  auto address = dyn_cast<ptr::AddressAttr>(op.getValue());
  Value number = LLVM::ConstantOp::create(at, op.getLoc(), at.getI64Type(),
                                          address ? address.getValue().zextOrTrunc(64) : APInt(64, 0));
  return LLVM::IntToPtrOp::create(at, op.getLoc(), type, number);
}

template <typename Op> struct Twin : ConvertOpToLLVMPattern<Op> {
  // Before upstream's pattern, where there is one.
  explicit Twin(const LLVMTypeConverter &converter) : ConvertOpToLLVMPattern<Op>(converter, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(Op op, typename Op::Adaptor operands, ConversionPatternRewriter &rewriter) const override {
    Type type = op->getNumResults() ? this->getTypeConverter()->convertType(op->getResult(0).getType()) : Type();
    // LLVM holds a vector of several rows as an array, which is no address.
    auto hasRows = [](Value operand) { return isa<LLVM::LLVMArrayType>(operand.getType()); };
    if ((op->getNumResults() && !type) || (!isa<ptr::StoreOp>(op) && llvm::any_of(operands.getOperands(), hasRows)))
      return failure();
    rewriter.replaceOp(op, twin(rewriter, op, operands, type));
    return success();
  }
};
} // namespace

void addPointerPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  converter.addTypeAttributeConversion([](ptr::PtrType type, LLVM::AddressSpaceAttr space) {
    return IntegerAttr::get(IntegerType::get(type.getContext(), 32), space.getAddressSpace());
  });
  patterns.add<Twin<ptr::LoadOp>, Twin<ptr::StoreOp>, Twin<ptr::MaskedLoadOp>, Twin<ptr::MaskedStoreOp>,
               Twin<ptr::GatherOp>, Twin<ptr::ScatterOp>, Twin<ptr::PtrAddOp>, Twin<ptr::PtrDiffOp>, Twin<ptr::ConstantOp>>(
      converter);
}
