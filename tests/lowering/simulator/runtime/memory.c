// Shared memory, private memory and the heap.
//
// Each shared variable starts in the middle of a window of its own. A device packs them, so there an access outside
// one lands in another without a word; here it fails, with the variable's name.

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

enum { GUARD_BYTES = 64 << 10 };

static void map(u64 address, u64 bytes) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (mmap((void *)address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) != (void *)address)
    fail("cannot map memory at %#lx", address);
}

static u64 start_of(u64 variable) { return SHARED_BASE + variable * SHARED_WINDOW + SHARED_WINDOW / 2; }

// What an earlier launch has mapped stays.
void map_memory(u32 threads) {
  static u64 windows, stacks;
  for (; windows < launch.kernel->shared_count; windows++) map(SHARED_BASE + windows * SHARED_WINDOW, SHARED_WINDOW);
  for (; stacks < threads; stacks++) map(STACK_BASE + stacks * STACK_BYTES + GUARD_BYTES, STACK_BYTES - GUARD_BYTES);
}

void reset_shared_memory(void) {
  for (u32 i = 0; i < launch.kernel->shared_count; i++) {
    const Variable *variable = launch.kernel->shared + i;
    if (variable->bytes > SHARED_WINDOW / 2) fail("%s is larger than any device's shared memory", variable->name);
    memset((void *)start_of(i), GARBAGE, variable->bytes);
  }
}

u64 is_shared(u64 address) { return address - SHARED_BASE < (u64)launch.kernel->shared_count * SHARED_WINDOW; }
u64 is_private(u64 address) { return address - STACK_BASE < (u64)MAX_THREADS * STACK_BYTES; }
u64 is_global(u64 address) { return !is_shared(address) && !is_private(address); }

void sim_check_alignment(u64 address, u64 bytes, u64 alignment) {
  if (address & (alignment - 1)) fail("an access of %lu bytes is not aligned to %lu as it says", bytes, alignment);
}

void sim_check_shared(u64 address, u64 bytes, u64 alignment) {
  if (!bytes) return;
  if (!is_shared(address)) fail("shared memory out of bounds: %#lx is near no variable", address);
  u64 index = (address - SHARED_BASE) / SHARED_WINDOW, offset = address - start_of(index);
  const Variable *variable = launch.kernel->shared + index;
  if (offset > variable->bytes || bytes > variable->bytes - offset)
    fail("shared memory out of bounds: %lu bytes at offset %ld of %s, which has %lu", bytes, (i64)offset,
         variable->name, variable->bytes);
  sim_check_alignment(address, bytes, alignment);
}

void sim_check_generic(u64 address, u64 bytes, u64 alignment) {
  (is_shared(address) ? sim_check_shared : sim_check_alignment)(address, bytes, alignment);
}

void sim_fill_with_garbage(void *memory, u64 bytes) { memset(memory, GARBAGE, bytes); }

u64 heap_allocate(u64 bytes) {
  void *memory = malloc(bytes);
  return (u64)(memory ? memset(memory, GARBAGE, bytes) : 0);
}

void heap_free(u64 address) { free((void *)address); }
