// Keeps from x86's code generator what it gets wrong.
#include "shim.h"

#include <llvm/CodeGen/TargetLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace {
struct Lowering : TargetLowering {
  using TargetLowering::setOperationAction;
};
} // namespace

// Where only the sign of a `bfloat`'s bits is used, it gets that with an op for `float`s, and finds zero. Without the
// op it masks the bits, as other targets do.
static void withdrawSignOp(const TargetMachine &machine, const Function &function) {
  auto *lowering = const_cast<TargetLowering *>(machine.getSubtargetImpl(function)->getTargetLowering());
  void (TargetLoweringBase::*set)(unsigned, MVT, TargetLowering::LegalizeAction) = &Lowering::setOperationAction;
  (lowering->*set)(ISD::FGETSIGN, MVT::i32, TargetLowering::Expand);
}

// It splits a masked load that is wider than a register. A part whose mask then turns out to be empty is loaded
// whole, if a store has the same mask.
static bool loadsTooMuch(IntrinsicInst &call) {
  auto *type = dyn_cast<FixedVectorType>(call.getType());
  return call.getIntrinsicID() == Intrinsic::masked_load && type && call.getDataLayout().getTypeSizeInBits(type) > 256;
}

// Passes it through volatile memory, with a byte for each lane.
static void hideMask(IntrinsicInst &load) {
  IRBuilder<> builder(&load), entry(&load.getFunction()->getEntryBlock().front());
  Value *mask = load.getArgOperand(1);
  Type *bytes = mask->getType()->getWithNewBitWidth(8);
  Value *slot = entry.CreateAlloca(bytes);
  builder.CreateStore(builder.CreateSExt(mask, bytes), slot, /*isVolatile=*/true);
  load.setArgOperand(1, builder.CreateTrunc(builder.CreateLoad(bytes, slot, /*isVolatile=*/true), mask->getType()));
}

void kilnGuardX86(LLVMModuleRef module, LLVMTargetMachineRef machine, bool hideMasks) {
  for (Function &function : *unwrap(module)) {
    if (!function.isDeclaration())
      withdrawSignOp(*reinterpret_cast<TargetMachine *>(machine), function);
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<IntrinsicInst>(&instruction); call && hideMasks && loadsTooMuch(*call))
        hideMask(*call);
  }
}
