// The functions of MLIR's runner libraries that do not print: memory, random numbers, sorting, and the names of
// input files. INDEX is the C type of MLIR's `index`.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void *mlirAlloc(uint64_t bytes) { return malloc(bytes); }
void mlirFree(void *memory) { free(memory); }
void mlirAlignedFree(void *memory) { free(memory); }

void *mlirAlignedAlloc(uint64_t alignment, uint64_t bytes) {
  void *memory;
  return posix_memalign(&memory, alignment < sizeof memory ? sizeof memory : alignment, bytes) ? NULL : memory;
}

char *getTensorFilename(INDEX number) {
  char variable[32];
  snprintf(variable, sizeof variable, "TENSOR%" PRId64, (int64_t)number);
  char *name = getenv(variable);
  if (name) return name;
  fprintf(stderr, "kiln: error: the code reads the file that the variable %s names, and that is not set\n", variable);
  exit(2);
}

// The descriptor of a memref of rank 1.
struct list {
  void *allocated, *aligned;
  INDEX offset, size, stride;
};

// A generator is the state of `jrand48`, whose numbers POSIX fixes.
unsigned short *rtsrand(uint64_t seed) {
  unsigned short *state = malloc(3 * sizeof *state);
  state[0] = 0x330e ^ seed >> 32, state[1] = seed, state[2] = seed >> 16 ^ seed >> 48;
  return state;
}

void rtdrand(unsigned short *state) { free(state); }

// From 0 to `most`, which is included.
uint64_t rtrand(unsigned short *state, uint64_t most) {
  uint64_t bits = (uint64_t)jrand48(state) << 32;
  bits |= (uint32_t)jrand48(state);
  return ((unsigned __int128)most + 1) * bits >> 64;
}

// Fills it with the numbers below its size, in a random order.
void _mlir_ciface_shuffle(struct list *list, unsigned short *state) {
  uint64_t *numbers = (uint64_t *)list->aligned + list->offset;
  for (INDEX n = 0; n < list->size; n++) {
    int64_t other = rtrand(state, n);
    numbers[n * list->stride] = numbers[other * list->stride];
    numbers[other * list->stride] = n;
  }
}

#define SORT(NAME, TYPE)                                                                           \
  static int compare_##NAME(const void *a, const void *b) {                                        \
    return (*(const TYPE *)a > *(const TYPE *)b) - (*(const TYPE *)a < *(const TYPE *)b);          \
  }                                                                                                \
  void _mlir_ciface_stdSort##NAME(INDEX count, struct list *list) {                                \
    qsort((TYPE *)list->aligned + list->offset, count, sizeof(TYPE), compare_##NAME);              \
  }
SORT(I64, int64_t)
SORT(F32, float)
SORT(F64, double)
