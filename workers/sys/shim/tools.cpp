// lld, objcopy, and the SPIR-V validator and linker. Starting one as a program would take longer than a small compile.
#include "shim.h"

#include <lld/Common/Driver.h>
#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/Binary.h>
#include <spirv-tools/libspirv.hpp>
#include <spirv-tools/linker.hpp>

LLD_HAS_DRIVER(elf)

bool kilnLink(const char *const *arguments, size_t count, MlirStringCallback write, void *data) {
  std::string printed;
  llvm::raw_string_ostream out(printed);
  lld::Result result = lld::lldMain({arguments, count}, out, out, {{lld::Gnu, &lld::elf::link}});
  write({printed.data(), printed.size()}, data);
  return result.retCode == 0;
}

bool kilnValidateSPIRV(const char *environment, const uint32_t *words, size_t count, MlirStringCallback write,
                       void *data) {
  spv_target_env parsed;
  if (!spvParseTargetEnv(environment, &parsed))
    return false;
  spvtools::SpirvTools tools(parsed);
  spvtools::ValidatorOptions options;
  // Making the names for its messages distinct takes time that grows with the square of their number.
  options.SetFriendlyNames(false);
  tools.SetMessageConsumer([&](spv_message_level_t level, auto, auto &, const char *message) {
    if (level <= SPV_MSG_ERROR)
      write({message, strlen(message)}, data);
  });
  return tools.Validate(words, count, options);
}

bool kilnLinkSPIRV(const uint32_t *const *modules, const size_t *sizes, size_t count, MlirStringCallback write,
                   void *data) {
  spvtools::Context context(SPV_ENV_UNIVERSAL_1_6);
  std::string printed;
  context.SetMessageConsumer([&](auto, auto, auto &, const char *message) { printed += message; });
  std::vector<uint32_t> words;
  bool linked = spvtools::Link(context, modules, sizes, count, &words) == SPV_SUCCESS;
  if (linked)
    write({reinterpret_cast<const char *>(words.data()), words.size() * sizeof(uint32_t)}, data);
  else
    write({printed.data(), printed.size()}, data);
  return linked;
}

bool kilnRenameSymbols(MlirStringRef object, const MlirStringRef *symbols, const MlirStringRef *names, size_t count,
                       bool localize, MlirStringCallback write, void *data) {
  using namespace llvm;
  using namespace llvm::objcopy;
  ConfigManager config;
  for (size_t index = 0; index < count; index++) {
    StringRef symbol(symbols[index].data, symbols[index].length);
    if (localize)
      cantFail(config.Common.SymbolsToLocalize.addMatcher(
          NameOrPattern::create(symbol, MatchStyle::Literal, [](Error error) { return error; })));
    config.Common.SymbolsToRename.try_emplace(symbol, names[index].data, names[index].length);
  }
  struct Forward final : raw_ostream {
    MlirStringCallback to;
    void *data;
    uint64_t written = 0;
    Forward(MlirStringCallback to, void *data) : raw_ostream(/*unbuffered=*/true), to(to), data(data) {}
    void write_impl(const char *bytes, size_t size) override { to({bytes, size}, data), written += size; }
    uint64_t current_pos() const override { return written; }
  } out(write, data);
  auto binary = llvm::object::createBinary(MemoryBufferRef({object.data, object.length}, "object"));
  Error error = binary ? executeObjcopyOnBinary(config, **binary, out) : binary.takeError();
  if (!error)
    return true;
  out << toString(std::move(error));
  return false;
}
