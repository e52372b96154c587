// Keeps from x86's code generator what it gets wrong, by passing values through empty assembly.
#include "shim.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

// The operand must fit in a general register.
static void hide(CallInst &call, unsigned index) {
  IRBuilder<> builder(&call);
  Value *value = call.getArgOperand(index);
  Type *bits = builder.getIntNTy(value->getType()->getPrimitiveSizeInBits()), *word = builder.getInt64Ty();
  auto *nothing = InlineAsm::get(FunctionType::get(word, word, false), "", "=r,0", /*hasSideEffects=*/false);
  Value *hidden = builder.CreateCall(nothing, builder.CreateZExt(builder.CreateBitCast(value, bits), word));
  call.setArgOperand(index, builder.CreateBitCast(builder.CreateTrunc(hidden, bits), value->getType()));
}

// It drops the sign in a `copysign` of a constant and a `bfloat` that it knows was once a `float`. It also narrows a
// wider `copysign` to that.
static bool losesSign(IntrinsicInst &call) {
  Type *type = call.getType();
  if (call.getIntrinsicID() != Intrinsic::copysign || type->isVectorTy() || type->getScalarSizeInBits() > 64)
    return false;
  auto isBfloat = [](Value *value) { return value->getType()->isBFloatTy(); };
  auto *widened = dyn_cast<FPExtInst>(call.getArgOperand(1));
  return isBfloat(&call) || (widened && isBfloat(widened->getOperand(0))) || any_of(call.users(), isBfloat);
}

// It splits a masked load that is wider than a register. A part whose mask then turns out to be empty is loaded
// whole, if a store has the same mask.
static bool loadsTooMuch(IntrinsicInst &call) {
  auto *type = dyn_cast<FixedVectorType>(call.getType());
  return call.getIntrinsicID() == Intrinsic::masked_load && type && type->getNumElements() <= 64 &&
         call.getDataLayout().getTypeSizeInBits(type) > 256;
}

void kilnHideFromX86(LLVMModuleRef module, bool hideMasks) {
  for (Function &function : *unwrap(module))
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<IntrinsicInst>(&instruction);
          call && (losesSign(*call) || (hideMasks && loadsTooMuch(*call))))
        hide(*call, 1);
}
