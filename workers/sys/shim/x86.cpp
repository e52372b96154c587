// Keeps from x86's code generator what it gets wrong, by passing values through volatile memory.
#include "shim.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

static void hide(CallInst &call, unsigned index) {
  Value *value = call.getArgOperand(index);
  Type *type = value->getType();
  IRBuilder<> builder(&call), entry(&call.getFunction()->getEntryBlock().front());
  // The lanes of a mask would be packed in memory.
  Type *stored = type->isIntOrIntVectorTy(1) ? type->getWithNewBitWidth(8) : type;
  Value *slot = entry.CreateAlloca(stored);
  builder.CreateStore(builder.CreateSExt(value, stored), slot, /*isVolatile=*/true);
  call.setArgOperand(index, builder.CreateTrunc(builder.CreateLoad(stored, slot, /*isVolatile=*/true), type));
}

// It drops the sign in a `copysign` of a constant and a `bfloat` that it knows was once a `float`. It also narrows a
// wider `copysign` to that.
static bool losesSign(IntrinsicInst &call) {
  if (call.getIntrinsicID() != Intrinsic::copysign)
    return false;
  auto isBfloat = [](Value *value) { return value->getType()->getScalarType()->isBFloatTy(); };
  auto *widened = dyn_cast<FPExtInst>(call.getArgOperand(1));
  return isBfloat(&call) || (widened && isBfloat(widened->getOperand(0))) || any_of(call.users(), isBfloat);
}

// It splits a masked load that is wider than a register. A part whose mask then turns out to be empty is loaded
// whole, if a store has the same mask.
static bool loadsTooMuch(IntrinsicInst &call) {
  auto *type = dyn_cast<FixedVectorType>(call.getType());
  return call.getIntrinsicID() == Intrinsic::masked_load && type && call.getDataLayout().getTypeSizeInBits(type) > 256;
}

void kilnHideFromX86(LLVMModuleRef module, bool hideMasks) {
  for (Function &function : *unwrap(module))
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<IntrinsicInst>(&instruction);
          call && (losesSign(*call) || (hideMasks && loadsTooMuch(*call))))
        hide(*call, 1);
}
