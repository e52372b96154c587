#include "shim.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/AsmParser/AsmParserState.h>
#include <mlir/CAPI/IR.h>
#include <mlir/CAPI/Support.h>
#include <mlir/Conversion/ConvertToLLVM/ToLLVMInterface.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>
#include <mlir/Dialect/X86Vector/Transforms.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Target/SPIRV/Serialization.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

void kilnShortDiagnostics(MlirContext context) { unwrap(context)->printOpOnDiagnostic(false); }

void kilnEachOpName(MlirContext context, MlirStringCallback each, void *data) {
  unwrap(context)->loadAllAvailableDialects();
  for (RegisteredOperationName op : unwrap(context)->getRegisteredOperations())
    each(wrap(op.getStringRef()), data);
}

MlirOperation kilnParse(MlirContext handle, MlirStringRef source, MlirStringRef name, bool physicalLocations) {
  MLIRContext *context = unwrap(handle);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(unwrap(source), unwrap(name)), SMLoc());
  ParserConfig config(context, /*verifyAfterParse=*/false);
  Block block;
  AsmParserState state;
  if (failed(physicalLocations ? parseAsmSourceFile(sources, &block, config, &state)
                               : parseSourceFile(sources, &block, config)))
    return {nullptr};
  for (const auto &definition : state.getOpDefs()) {
    // The parser's own temporary module has no text, and is gone by now.
    if (!definition.loc.isValid())
      continue;
    // `getLineAndColumn` searches back through the line, which is quadratic where one line has many ops.
    const auto &buffer = sources.getBufferInfo(sources.getMainFileID());
    const char *start = definition.loc.Start.getPointer();
    unsigned line = buffer.getLineNumber(start), column = start - buffer.getPointerForLineNumber(line) + 1;
    definition.op->setLoc(FileLineColLoc::get(context, unwrap(name), line, column));
  }
  if (llvm::hasSingleElement(block) && isa<ModuleOp>(block.front())) {
    Operation *module = &block.front();
    module->remove();
    return wrap(module);
  }
  ModuleOp module = ModuleOp::create(UnknownLoc::get(context));
  module.getBody()->getOperations().splice(module.getBody()->end(), block.getOperations());
  return wrap(module.getOperation());
}

void kilnDetach(MlirOperation op) {
  unwrap(op)->dropAllReferences();
  unwrap(op)->remove();
}

MlirOperation kilnCloneWithoutRegions(MlirOperation op) { return wrap(unwrap(op)->cloneWithoutRegions()); }

void kilnEachSymbolUse(MlirOperation op, MlirStringCallback each, void *data) {
  // The parts of `@module::@kernel` are references too, and are skipped.
  unwrap(op)->getAttrDictionary().walk<WalkOrder::PreOrder>([&](SymbolRefAttr reference) {
    if (reference.getNestedReferences().empty())
      each(wrap(reference.getRootReference().getValue()), data);
    return WalkResult::skip();
  });
}

void kilnDetachArgument(MlirBlock handle, unsigned index) {
  // A block can only free an argument, so it is handed a stand-in. The real one moves to a block that is never freed.
  static Block *detached = new Block;
  Block *block = unwrap(handle);
  BlockArgument &slot = block->getArguments()[index];
  detached->addArgument(slot.getType(), slot.getLoc());
  std::swap(slot, detached->getArguments().back());
  block->eraseArgument(index);
}

MlirAttribute kilnInlineResource(MlirAttribute attribute) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(unwrap(attribute));
  // Dense attributes pack i1, and resources do not.
  if (!resource || !resource.getType().getElementType().isIntOrIndexOrFloat() ||
      resource.getType().getElementType().isInteger(1))
    return attribute;
  ArrayRef<char> data = resource.getData();
  bool splat = false;
  // Too few bytes would pass for a splat.
  if (!DenseElementsAttr::isValidRawBuffer(resource.getType(), data, splat) ||
      (splat && resource.getType().getNumElements() > 1))
    return attribute;
  return wrap(DenseElementsAttr::getFromRawBuffer(resource.getType(), data));
}

bool kilnFloatBits(MlirAttribute attribute, uint64_t *bits) {
  auto number = dyn_cast<FloatAttr>(unwrap(attribute));
  if (!number || number.getType().getIntOrFloatBitWidth() > 64)
    return false;
  *bits = number.getValue().bitcastToAPInt().getZExtValue();
  return true;
}

void kilnMapMemorySpaces(MlirOperation op, MlirAttribute (*map)(MlirAttribute, void *), void *data) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](Type type) -> std::optional<Type> {
    if (auto ranked = dyn_cast<MemRefType>(type))
      return MemRefType::get(ranked.getShape(), ranked.getElementType(), ranked.getLayout(),
                             unwrap(map(wrap(ranked.getMemorySpace()), data)));
    if (auto unranked = dyn_cast<UnrankedMemRefType>(type))
      return UnrankedMemRefType::get(unranked.getElementType(), unwrap(map(wrap(unranked.getMemorySpace()), data)));
    return std::nullopt;
  });
  replacer.recursivelyReplaceElementsIn(unwrap(op), /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

// In pointers.cpp.
void addPointerPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns);

bool kilnConvertToLLVM(MlirOperation op, unsigned indexBits, bool alignedAlloc, bool genericFunctions) {
  MLIRContext *context = unwrap(op)->getContext();
  // The conversion would pass them by, and leave their ops behind.
  IRRewriter rewriter(context);
  (void)eraseUnreachableBlocks(rewriter, unwrap(op)->getRegions());
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(indexBits);
  options.useGenericFunctions = genericFunctions;
  if (alignedAlloc)
    options.allocLowering = LowerToLLVMOptions::AllocLowering::AlignedAlloc;
  LLVMTypeConverter converter(context, options);
  LLVMConversionTarget target(*context);
  RewritePatternSet patterns(context);
  for (Dialect *dialect : context->getLoadedDialects())
    if (auto *interface = dyn_cast<ConvertToLLVMPatternInterface>(dialect))
      interface->populateConvertToLLVMConversionPatterns(target, converter, patterns);
  addPointerPatterns(converter, patterns);
  populateX86VectorLegalizeForLLVMExportPatterns(converter, patterns);
  return succeeded(applyPartialConversion(unwrap(op), target, std::move(patterns)));
}

bool kilnSerializeSPIRV(MlirOperation op, MlirStringCallback write, void *data) {
  SmallVector<uint32_t, 0> words;
  if (failed(spirv::serialize(cast<spirv::ModuleOp>(unwrap(op)), words)))
    return false;
  write({reinterpret_cast<const char *>(words.data()), words.size() * sizeof(uint32_t)}, data);
  return true;
}
