// What Debian's static libraries refer to, and the worker does not have: Polly, and what glibc gained after 2.28.
#include <cstdint>
#include <llvm/Plugins/PassPlugin.h>
#include <unistd.h>

// lld would add Polly's passes to link-time optimisation, which kiln never asks for.
llvm::PassPluginLibraryInfo getPollyPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "Polly", "", [](llvm::PassBuilder &) {}};
}

// Hidden, so that a newer glibc keeps its own for itself.
#define IN_PLACE_OF(name) __asm__(#name) __attribute__((visibility("hidden")))

// False is always safe: the C++ library then counts references atomically.
char isSingleThreaded IN_PLACE_OF(__libc_single_threaded) = 0;

// For the names of lld's temporary files. LLVM tries again if one is taken.
uint32_t randomWord() IN_PLACE_OF(arc4random);
uint32_t randomWord() {
  uint32_t word = 0;
  return getentropy(&word, sizeof word) == 0 ? word : 0;
}

// Only for a column of LLVM's own timers.
struct HeapUse {
  size_t fields[10];
};
HeapUse heapUse() IN_PLACE_OF(mallinfo2);
HeapUse heapUse() { return {}; }
