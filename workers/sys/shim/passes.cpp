// Runs LLVM's passes, and keeps from them what they get wrong.

#include "shim.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

using namespace llvm;

// AMD's promotion of stack arrays to vectors notes each index first, and uses it after it has freed the loads
// from those arrays. So no index may be such a load itself.
static void shieldIndices(Function &function) {
  for (Instruction &instruction : instructions(function))
    if (auto *address = dyn_cast<GetElementPtrInst>(&instruction))
      for (Use &index : address->indices())
        if (auto *load = dyn_cast<LoadInst>(index);
            load && isa<AllocaInst>(getUnderlyingObject(load->getPointerOperand(), /*MaxLookup=*/0)))
          index = IRBuilder<>(address).CreateFreeze(load);
}

// InstCombine makes `fmod` an `frem` where it can.
static bool isRemainder(Instruction &instruction) {
  auto *call = dyn_cast<CallInst>(&instruction);
  return call ? call->getCalledOperand()->getName().starts_with("fmod") : instruction.getOpcode() == Instruction::FRem;
}

static bool extendsBfloat(Instruction &instruction) {
  return isa<FPExtInst>(instruction) && instruction.getOperand(0)->getType()->getScalarType()->isBFloatTy();
}

// InstCombine computes `fptrunc(op(fpext a, fpext b))` in a narrower type if that has enough digits, whatever its
// range. So it puts a `bfloat` in a `half`, where it overflows. It narrows to the result's type, but a remainder to an
// operand's. A fence hides the op from the `fptrunc`.
static SmallVector<WeakVH> fenceTruncations(Function &function) {
  bool hasRemainder = any_of(instructions(function), isRemainder);
  SmallVector<WeakVH> fences;
  if (!hasRemainder && none_of(instructions(function), extendsBfloat))
    return fences;
  for (Instruction &instruction : instructions(function))
    if (isa<FPTruncInst>(instruction) && (hasRemainder || instruction.getType()->getScalarType()->isHalfTy()))
      if (Value *wide = instruction.getOperand(0); isa<Instruction>(wide)) {
        fences.emplace_back(IRBuilder<>(&instruction).CreateArithmeticFence(wide, wide->getType()));
        instruction.setOperand(0, fences.back());
      }
  return fences;
}

static void removeFences(ArrayRef<WeakVH> fences) {
  for (Value *value : fences)
    if (auto *fence = cast_or_null<Instruction>(value)) {
      fence->replaceAllUsesWith(fence->getOperand(0));
      fence->eraseFromParent();
    }
}

// InstCombine takes the product of sign-extended bits for 0 or 1. With an odd number of lanes it is 0 or -1.
static void expandOddProducts(Function &function) {
  for (Instruction &instruction : make_early_inc_range(instructions(function))) {
    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    if (!call || call->getIntrinsicID() != Intrinsic::vector_reduce_mul)
      continue;
    Value *vector = call->getArgOperand(0);
    auto *type = cast<VectorType>(vector->getType());
    if (type->getElementCount().isKnownEven())
      continue;
    IRBuilder<> builder(call);
    if (isa<FixedVectorType>(type)) {
      Value *one = ConstantInt::get(call->getType(), 1);
      call->replaceAllUsesWith(getOrderedReduction(builder, one, vector, Instruction::Mul));
    } else {
      Value *ones = ConstantInt::get(VectorType::getDoubleElementsVectorType(type), 1);
      call->replaceAllUsesWith(
          builder.CreateMulReduce(builder.CreateInsertVector(ones->getType(), ones, vector, uint64_t(0))));
    }
    call->eraseFromParent();
  }
}

bool kilnRunPasses(LLVMModuleRef handle, const char *passes, LLVMTargetMachineRef machine, bool vectorize) {
  Module &module = *unwrap(handle);
  PipelineTuningOptions options;
  options.SLPVectorization = vectorize;
  PassInstrumentationCallbacks callbacks;
  SmallVector<WeakVH> fences;
  callbacks.registerBeforeNonSkippedPassCallback([&](StringRef pass, Any unit) {
    auto function = [&]() -> Function & { return const_cast<Function &>(*any_cast<const Function *>(unit)); };
    if (pass.starts_with("AMDGPUPromoteAlloca"))
      shieldIndices(function());
    if (pass == "InstCombinePass") {
      expandOddProducts(function());
      fences = fenceTruncations(function());
    }
  });
  callbacks.registerAfterPassCallback(
      [&](StringRef, Any, const PreservedAnalyses &) { removeFences(std::exchange(fences, {})); });
  PassBuilder builder(reinterpret_cast<TargetMachine *>(machine), options, std::nullopt, &callbacks);
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);
  // Among them is what heeds `optnone`.
  StandardInstrumentations standard(module.getContext(), /*DebugLogging=*/false);
  standard.registerCallbacks(callbacks, &modules);
  ModulePassManager pipeline;
  if (errorToBool(builder.parsePassPipeline(pipeline, passes)))
    return false;
  pipeline.run(module, modules);
  return true;
}

void kilnShieldStackIndices(LLVMModuleRef module) {
  for (Function &function : *unwrap(module))
    shieldIndices(function);
}

void kilnPlaceVariables(LLVMModuleRef handle, unsigned space) {
  Module &module = *unwrap(handle);
  for (GlobalVariable &old : make_early_inc_range(module.globals())) {
    if (old.getAddressSpace() || old.getName().starts_with("llvm.") || old.getSection() == "llvm.metadata")
      continue;
    auto *placed = new GlobalVariable(module, old.getValueType(), old.isConstant(), old.getLinkage(),
                                      old.hasInitializer() ? old.getInitializer() : nullptr, "", &old,
                                      old.getThreadLocalMode(), space);
    placed->copyAttributesFrom(&old);
    placed->copyMetadata(&old, 0);
    placed->setComdat(old.getComdat());
    placed->takeName(&old);
    old.replaceAllUsesWith(ConstantExpr::getAddrSpaceCast(placed, old.getType()));
    old.eraseFromParent();
  }
}

static void expandKnownMask(IntrinsicInst &call) {
  bool loads = call.getIntrinsicID() == Intrinsic::masked_load;
  unsigned pointer = loads ? 0 : 1;
  auto *mask = dyn_cast<Constant>(call.getArgOperand(pointer + 1));
  // What a store writes, or what a load gives where its mask is not set.
  Value *vector = call.getArgOperand(loads ? 2 : 0);
  auto *type = dyn_cast<FixedVectorType>(vector->getType());
  const DataLayout &layout = call.getDataLayout();
  if (!mask || mask->containsConstantExpression() || isa<ConstantExpr>(mask) || !type)
    return;
  Type *element = type->getElementType();
  IRBuilder<> builder(&call);
  for (unsigned index : seq(type->getNumElements())) {
    if (!mask->getAggregateElement(index)->isOneValue())
      continue;
    Value *address = builder.CreateConstGEP1_32(element, call.getArgOperand(pointer), index);
    Align align = commonAlignment(call.getParamAlign(pointer).valueOrOne(), index * layout.getTypeAllocSize(element));
    if (loads)
      vector = builder.CreateInsertElement(vector, builder.CreateAlignedLoad(element, address, align), index);
    else
      builder.CreateAlignedStore(builder.CreateExtractElement(vector, index), address, align);
  }
  if (loads)
    call.replaceAllUsesWith(vector);
  call.eraseFromParent();
}

void kilnExpandKnownMasks(LLVMModuleRef module) {
  for (Function &function : *unwrap(module))
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      if (auto *call = dyn_cast<IntrinsicInst>(&instruction);
          call && is_contained({Intrinsic::masked_load, Intrinsic::masked_store}, call->getIntrinsicID()))
        expandKnownMask(*call);
}
