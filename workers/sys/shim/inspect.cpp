// What LLVM and MLIR can tell of their own work.

#include "shim.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/PrettyStackTrace.h>
#include <mlir/CAPI/IR.h>
#include <mlir/CAPI/Support.h>
#include <mlir/IR/Action.h>

using namespace llvm;

namespace {

bool usesVectors(const Instruction &instruction) {
  return any_of(instruction.operand_values(), [](const Value *value) { return value->getType()->isVectorTy(); });
}

struct Remarks : DiagnosticHandler {
  void (*each)(const KilnRemark *, void *);
  void *data;

  bool isAnyRemarkEnabled() const override { return true; }
  bool isAnalysisRemarkEnabled(StringRef pass) const override { return pass == "loop-vectorize"; }
  bool isMissedOptRemarkEnabled(StringRef pass) const override { return pass == "loop-vectorize"; }
  bool isPassedOptRemarkEnabled(StringRef pass) const override {
    return is_contained({"loop-vectorize", "slp-vectorizer", "loop-unroll", "loop-idiom"}, pass);
  }

  bool handleDiagnostics(const DiagnosticInfo &info) override {
    auto *remark = dyn_cast<DiagnosticInfoIROptimization>(&info);
    if (!remark || !remark->isEnabled())
      return true;
    DiagnosticLocation location = remark->getLocation();
    std::string message = remark->getMsg(), file = location.isValid() ? location.getAbsolutePath() : "";
    const BasicBlock *block = remark->getCodeRegion();
    KilnRemark described = {wrap(remark->getPassName()), wrap(remark->getRemarkName()), wrap(StringRef(message)),
                            wrap(remark->getFunction().getName()), wrap(StringRef(file)), location.getLine(),
                            location.getColumn(), remark->isPassed(), remark->isMissed(),
                            block && any_of(*block, usesVectors)};
    each(&described, data);
    return true;
  }
};

// In the words of LLVM's own entries.
struct Rewriting : PrettyStackTraceEntry {
  const mlir::tracing::Action &action;
  Rewriting(const mlir::tracing::Action &action) : action(action) {}

  void print(raw_ostream &out) const override {
    ArrayRef<mlir::IRUnit> units = action.getContextIRUnits();
    auto *op = units.empty() ? nullptr : dyn_cast_if_present<mlir::Operation *>(units.front());
    for (mlir::Operation *outer = op; outer; outer = outer->getParentOp())
      if (auto name = outer->getAttrOfType<mlir::StringAttr>("sym_name"); name && outer->hasAttr("function_type")) {
        out << "Rewriting '" << op->getName() << "' on function '@" << name.getValue() << "'\n";
        return;
      }
  }
};

} // namespace

bool kilnCollectRemarks(LLVMModuleRef module, const char *passes, LLVMTargetMachineRef machine, bool vectorize,
                        void (*each)(const KilnRemark *, void *), void *data) {
  LLVMContext &context = unwrap(module)->getContext();
  auto remarks = std::make_unique<Remarks>();
  remarks->each = each;
  remarks->data = data;
  std::unique_ptr<DiagnosticHandler> usual = context.getDiagnosticHandler();
  context.setDiagnosticHandler(std::move(remarks));
  bool exist = kilnRunPasses(module, passes, machine, vectorize);
  context.setDiagnosticHandler(std::move(usual));
  return exist;
}

LLVMModuleRef kilnCloneInOrder(LLVMModuleRef handle) {
  Module &module = *unwrap(handle);
  std::string bitcode;
  raw_string_ostream out(bitcode);
  WriteBitcodeToFile(module, out, /*ShouldPreserveUseListOrder=*/true);
  auto copy = expectedToOptional(parseBitcodeFile({bitcode, module.getModuleIdentifier()}, module.getContext()));
  return copy ? wrap(copy->release()) : nullptr;
}

void kilnFollowRewrites(MlirContext context) {
  unwrap(context)->registerActionHandler([](function_ref<void()> work, const mlir::tracing::Action &action) {
    Rewriting entry(action);
    work();
  });
}
