// The C APIs that kiln uses, and the parts of LLVM and MLIR that only C++ reaches.
#pragma once

#include <llvm-c/TargetMachine.h>
#include <mlir-c/AffineExpr.h>
#include <mlir-c/AffineMap.h>
#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <mlir-c/Diagnostics.h>
#include <mlir-c/Dialect/Func.h>
#include <mlir-c/Dialect/Quant.h>
#include <mlir-c/IR.h>
#include <mlir-c/IntegerSet.h>
#include <mlir-c/Pass.h>
#include <mlir-c/RegisterEverything.h>
#include <mlir-c/Target/LLVMIR.h>

#ifdef __cplusplus
extern "C" {
#endif

// Registers the back ends, and calls `outOfMemory`, which must not return, when allocation fails.
void kilnInitializeLLVM(void (*outOfMemory)(void));
// Passes to `write` what LLVM would say that it was doing, were it to crash now.
void kilnCurrentStep(MlirStringCallback write, void *data);
// Each of these three passes names to `each`.
void kilnProcessors(const char *triple, MlirStringCallback each, void *data);
void kilnFeatures(const char *triple, MlirStringCallback each, void *data);
// The features that a processor and a feature string switch on, without any tuning.
void kilnEnabledFeatures(const char *triple, const char *processor, const char *features,
                         MlirStringCallback each, void *data);
// Moves `instruction` and all after it to a new block, and leaves the old one without a terminator.
LLVMBasicBlockRef kilnSplitBlock(LLVMValueRef instruction);
// Puts constructors in `.init_array`. The C API leaves them in `.ctors`, which glibc never runs.
void kilnUseInitArray(LLVMTargetMachineRef machine);
// Drops what a front end assumed of a module because it would be part of an executable.
void kilnMakePositionIndependent(LLVMModuleRef module);
// Spells out each bitcast of lanes whose width is no power of two. The optimiser joins casts, and computes
// one between `<8 x i3>` and `<3 x i8>` as if one lane held a whole number of the others.
void kilnExpandUnevenBitcasts(LLVMModuleRef module);
// Takes apart what is done to vectors of one lane or of an odd width, and arithmetic on lanes below a byte.
void kilnSplitOddVectors(LLVMModuleRef module);
// Drops `nuw` from addresses and the sums in them. MLIR promises it for memrefs, whose strides may be negative.
void kilnAllowNegativeStrides(LLVMModuleRef module);
// Whether no name that LLVM prints without escapes needs one.
bool kilnPrintsFaithfully(LLVMModuleRef module);

// `LLVMRunPasses`, which has no way to step in between two passes. Returns whether it knows them all.
bool kilnRunPasses(LLVMModuleRef module, const char *passes, LLVMTargetMachineRef machine, bool vectorize);
typedef struct {
  MlirStringRef pass, name, message, function, file;
  unsigned line, column;
  // With neither of the first two, it gives a reason. The third is about the block that it is on.
  bool isPassed, isMissed, usesVectors;
} KilnRemark;
// `kilnRunPasses`, which passes what is said of loops and vectors to `each`, and drops all other diagnostics.
bool kilnCollectRemarks(LLVMModuleRef module, const char *passes, LLVMTargetMachineRef machine, bool vectorize,
                        void (*each)(const KilnRemark *, void *), void *data);
// A copy with its uses in the same order, on which passes' choices depend. Null if that cannot be made.
LLVMModuleRef kilnCloneInOrder(LLVMModuleRef module);
// Lets `kilnCurrentStep` tell which op of which function a pass or a pattern of MLIR's is working on.
void kilnFollowRewrites(MlirContext context);
// Freezes each index that is loaded from the stack, as `kilnRunPasses` does before AMD's promotion of arrays.
void kilnShieldStackIndices(LLVMModuleRef module);
// Moves the variables that are in the generic address space to this one.
void kilnPlaceVariables(LLVMModuleRef module, unsigned space);
// Makes plain loads and stores of the masked ones whose mask is a constant.
void kilnExpandKnownMasks(LLVMModuleRef module);
// Keeps this machine's code generator from its known faults in this module. AVX-512 needs no masks hidden.
void kilnGuardX86(LLVMModuleRef module, LLVMTargetMachineRef machine, bool hideMasks);

// What decides where a function or a variable may go when its module is cut.
typedef struct {
  // Null, or the same for all members of one COMDAT group.
  const void *comdat;
  uint64_t instructions, loops;
  // Of its linkage: it may go if unused; it is plainly local or external; another definition may win; it is defined
  // elsewhere too (`available_externally`); it is a list that linkers append to.
  bool isDiscardable, isExact, isInterposable, isElsewhere, isList;
  // Code could tell it from a copy, by its address or by what is written to it.
  bool hasIdentity;
  bool hasOwnVisibility, mustInline, isWritable, isThreadLocal;
} KilnGlobal;
KilnGlobal kilnDescribeGlobal(LLVMValueRef global);
// Whether functions and variables depend on each other only as operands, but for inline assembly.
bool kilnHasOnlyPlainReferences(LLVMModuleRef module);
// Passes each global that this one refers to, and whether that is in a loop, to `each`.
void kilnEachReference(LLVMValueRef global, void (*each)(LLVMValueRef, bool, void *), void *data);
// A new module that defines `globals`, the members and then local copies, and declares whatever else they use.
LLVMModuleRef kilnExtract(LLVMModuleRef module, const LLVMValueRef *globals, size_t members, size_t copies);
// Links the others into `module`, and frees them. The C API would look through all of `module` again for each.
bool kilnLinkModules(LLVMModuleRef module, const LLVMModuleRef *others, size_t count);
// Whether this is a variable that holds arrays of numbers, not all zero. If so, passes its bytes to `write`.
bool kilnWriteNumbers(LLVMValueRef global, MlirStringCallback write, void *data);
// Defines a variable that is only declared, or is missing.
void kilnDefineBytes(LLVMModuleRef module, MlirStringRef name, MlirStringRef bytes, bool isWritable, unsigned alignment);
uint64_t kilnHashFunction(LLVMValueRef function);

// Stops diagnostics from printing the whole op that they are about.
void kilnShortDiagnostics(MlirContext context);
// Loads every dialect, and passes the name of each op to `each`.
void kilnEachOpName(MlirContext context, MlirStringCallback each, void *data);
// Parses text or bytecode, which a NUL must follow, into a module that is not yet verified. With
// `physicalLocations`, each op's location is where it stands, whatever its `loc(...)` says.
MlirOperation kilnParse(MlirContext context, MlirStringRef source, MlirStringRef name, bool physicalLocations);
// Takes an op out of its block and out of its operands' use lists, without freeing it.
void kilnDetach(MlirOperation op);
// A copy whose regions are empty.
MlirOperation kilnCloneWithoutRegions(MlirOperation op);
// Passes to `each` the name of each symbol of its own scope that the attributes of this one op refer to.
void kilnEachSymbolUse(MlirOperation op, MlirStringCallback each, void *data);
// Takes an argument out of its block, without freeing it.
void kilnDetachArgument(MlirBlock block, unsigned index);
// A `dense_resource` as a plain dense attribute. Anything else is returned as it is.
MlirAttribute kilnInlineResource(MlirAttribute attribute);
// Whether this is a float of up to 64 bits, and if so those. The C API gives it only as a double.
bool kilnFloatBits(MlirAttribute attribute, uint64_t *bits);
// Replaces the memory space of every memref type under `op`. Null is the default space.
void kilnMapMemorySpaces(MlirOperation op, MlirAttribute (*map)(MlirAttribute, void *), void *data);
// From now on an op is folded only if `allows` says so, regions are not restructured, and sums of affine
// expressions are right. Returns whether MLIR heeds that, which depends on how it was compiled.
bool kilnOverrideRewrites(MlirContext context, bool (*allows)(MlirOperation));
// Applies the named sets of patterns and the allowed folds, and drops what is unused. Returns whether it
// knows each name.
bool kilnApplyPatterns(MlirOperation op, const MlirStringRef *names, size_t count);
// `convert-linalg-to-loops`, without the canonicalisations that the pass adds.
void kilnLinalgToLoops(MlirOperation op);
// Lets bufferization take a `tensor.bitcast` to the same type for what makes its result, and with the attribute
// `kiln.reads` for a read.
void kilnBufferizeDefinitions(MlirContext context);
// Whether the elements of this operand, a tensor, may be read: by the op, or through a view that it makes.
bool kilnReadsTensor(MlirOperation op, unsigned index);
// Puts a block of its own on each edge from a branch. That block passes the edge's operands on.
void kilnSplitEdges(MlirOperation op);
// `convert-to-llvm`, which as a pass cannot be told the index width or the allocator.
bool kilnConvertToLLVM(MlirOperation op, unsigned indexBits, bool alignedAlloc, bool genericFunctions);
// Passes the binary of a `spirv.module` to `write`.
bool kilnSerializeSPIRV(MlirOperation op, MlirStringCallback write, void *data);

// 0 if the pointer is never to the stack, 1 if it may be, and 2 if it always is.
int kilnPointsToStack(LLVMValueRef pointer, unsigned stackSpace);
// Each of these takes an `atomicrmw` or a `cmpxchg`. The first frees it, and leaves a plain load and store.
void kilnMakePlain(LLVMValueRef atomic);
void kilnMakePlainIf(LLVMValueRef atomic, const char *intrinsic);
void kilnAddFences(LLVMValueRef atomic, const char *defaultScope);

// Each of these passes its messages to `write`, and returns whether it succeeded.
bool kilnLink(const char *const *arguments, size_t count, MlirStringCallback write, void *data);
bool kilnValidateSPIRV(const char *environment, const uint32_t *words, size_t count, MlirStringCallback write,
                       void *data);
// These two pass their result to `write` instead, where they succeed.
bool kilnLinkSPIRV(const uint32_t *const *modules, const size_t *sizes, size_t count, MlirStringCallback write,
                   void *data);
// Gives each of `symbols` in an ELF object the name at the same place in `names`, and if so asked makes it local.
bool kilnRenameSymbols(MlirStringRef object, const MlirStringRef *symbols, const MlirStringRef *names, size_t count,
                       bool localize, MlirStringCallback write, void *data);

#ifdef __cplusplus
}
#endif
