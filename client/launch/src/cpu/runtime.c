// What MLIR programs call to print, compare and time: the functions behind `vector.print`, and the
// usual ones of MLIR's runner libraries, with the same names and the same output.
//
// This is C so that the dynamic loader finds it by name, and so that it shares one stdout buffer
// with the program's own `printf`. INDEX is the C type of MLIR's `index`.

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static float from_bf16(uint16_t bits) {
  uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

static float from_f16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 31  ? (fraction ? NAN : INFINITY)
               : exponent == 0 ? fraction * 0x1p-24f
                               : ldexpf(1024 + fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

void printI64(int64_t value) { printf("%" PRId64, value); }
void printU64(uint64_t value) { printf("%" PRIu64, value); }
void printF64(double value) { printf("%g", value); }
void printF32(float value) { printf("%g", value); }
void printF16(uint16_t bits) { printf("%g", from_f16(bits)); }
void printBF16(uint16_t bits) { printf("%g", from_bf16(bits)); }
void printString(const char *text) { fputs(text, stdout); }
void printOpen(void) { fputs("( ", stdout); }
void printClose(void) { fputs(" )", stdout); }
void printComma(void) { fputs(", ", stdout); }
void printNewline(void) { putchar('\n'); }
void printFlops(double flops) { fprintf(stderr, "%f GFLOPS\n", flops / 1e9); }

int64_t nanoTime(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
int64_t _mlir_ciface_nanoTime(void) { return nanoTime(); }
double rtclock(void) { return nanoTime() / 1e9; }

// A memref's descriptor. `shape` has its sizes, then its strides.
struct ranked {
  char *allocated, *aligned;
  INDEX offset, shape[];
};

struct unranked {
  INDEX rank;
  struct ranked *view;
};

// Seeded random numbers. MLIR's come from the C++ library, and differ with it, so no program can expect certain ones.
uint64_t *rtsrand(INDEX seed) {
  uint64_t *state = malloc(sizeof *state);
  *state = seed;
  return state;
}
INDEX rtrand(uint64_t *state, INDEX most) {
  *state = *state * UINT64_C(6364136223846793005) + 1;
  return (INDEX)((unsigned __int128)*state * ((uint64_t)most + 1) >> 64);
}
void rtdrand(uint64_t *state) { free(state); }
void _mlir_ciface_shuffle(struct ranked *memref, uint64_t *state) {
  uint64_t *numbers = (uint64_t *)memref->aligned + memref->offset;
  for (INDEX next = 0; next < memref->shape[0]; next++) {
    INDEX place = rtrand(state, next);
    numbers[next * memref->shape[1]] = numbers[place * memref->shape[1]];
    numbers[place * memref->shape[1]] = next;
  }
}

struct element {
  ptrdiff_t size;
  void (*print)(const void *);
  bool (*matches)(const void *actual, const void *expected);
};

static const char *first(struct unranked memref, const struct element *type) {
  return memref.view->aligned + memref.view->offset * type->size;
}

static const char *step(struct unranked memref, const struct element *type, const char *at, int axis, INDEX n) {
  return at + (ptrdiff_t)n * memref.view->shape[memref.rank + axis] * type->size;
}

static void print_list(const char *name, const INDEX *values, int count) {
  printf(" %s = [", name);
  for (int n = 0; n < count; n++) printf("%s%" PRId64, n ? ", " : "", (int64_t)values[n]);
  putchar(']');
}

static void print_shape(const char *title, struct unranked memref) {
  printf("%s base@ = %p rank = %d offset = %" PRId64, title, (void *)memref.view->aligned, (int)memref.rank,
         (int64_t)memref.view->offset);
  print_list("sizes", memref.view->shape, memref.rank);
  print_list("strides", memref.view->shape + memref.rank, memref.rank);
}

static void print_axis(struct unranked memref, const struct element *type, const char *at, int axis) {
  if (axis == memref.rank) {
    type->print(at);
    return;
  }
  putchar('[');
  for (INDEX n = 0; n < memref.view->shape[axis]; n++) {
    if (n) printf(", %s%*s", axis + 1 < memref.rank ? "\n" : "", axis + 1, "");
    print_axis(memref, type, step(memref, type, at, axis, n), axis + 1);
  }
  putchar(']');
}

static void print_memref(const char *title, struct unranked memref, const struct element *type) {
  // Workgroups print from several threads.
  flockfile(stdout);
  print_shape(title, memref);
  printf(" data = \n%s", memref.rank ? "" : "[");
  print_axis(memref, type, first(memref, type), 0);
  puts(memref.rank ? "" : "]");
  funlockfile(stdout);
}

static int64_t count_mismatches(struct unranked a, struct unranked b, const struct element *type,
                                const char *in_a, const char *in_b, int axis) {
  if (axis == a.rank) return !type->matches(in_a, in_b);
  int64_t count = 0;
  for (INDEX n = 0; n < a.view->shape[axis]; n++)
    count += count_mismatches(a, b, type, step(a, type, in_a, axis, n), step(b, type, in_b, axis, n), axis + 1);
  return count;
}

// How many elements differ, or -1 if the shapes do.
static int64_t verify(struct unranked a, struct unranked b, const struct element *type) {
  if (a.rank != b.rank || memcmp(a.view->shape, b.view->shape, a.rank * sizeof(INDEX))) return -1;
  return count_mismatches(a, b, type, first(a, type), first(b, type), 0);
}

static bool is_close(double actual, double expected, double tolerance) {
  return isfinite(actual) && isfinite(expected) && fabs(actual - expected) <= tolerance * fabs(expected);
}

// Every function for one type of element, each with and without the C interface. MATCHES compares
// `*a` with `*b`, and the remaining arguments print `*a`.
#define ELEMENT(NAME, TYPE, PARTS, MATCHES, ...)                                                   \
  static void print_##NAME(const void *at) {                                                       \
    const TYPE *a = at;                                                                            \
    printf(__VA_ARGS__);                                                                           \
  }                                                                                                \
  static bool matches_##NAME(const void *actual, const void *expected) {                           \
    const TYPE *a = actual, *b = expected;                                                         \
    return MATCHES;                                                                                \
  }                                                                                                \
  static const struct element NAME = {PARTS * sizeof(TYPE), print_##NAME, matches_##NAME};         \
  void printMemref##NAME(INDEX rank, struct ranked *view) {                                        \
    print_memref("Unranked Memref", (struct unranked){rank, view}, &NAME);                         \
  }                                                                                                \
  void _mlir_ciface_printMemref##NAME(struct unranked *memref) {                                   \
    print_memref("Unranked Memref", *memref, &NAME);                                               \
  }                                                                                                \
  void _mlir_ciface_printMemrefShape##NAME(struct unranked *memref) {                              \
    print_shape("Unranked Memref", *memref);                                                       \
    putchar('\n');                                                                                 \
  }                                                                                                \
  int64_t verifyMemRef##NAME(INDEX rank, struct ranked *a, INDEX other_rank, struct ranked *b) {   \
    return verify((struct unranked){rank, a}, (struct unranked){other_rank, b}, &NAME);            \
  }                                                                                                \
  int64_t _mlir_ciface_verifyMemRef##NAME(struct unranked *a, struct unranked *b) {                \
    return verify(*a, *b, &NAME);                                                                  \
  }                                                                                                \
  RANKED(NAME, 0) RANKED(NAME, 1) RANKED(NAME, 2) RANKED(NAME, 3) RANKED(NAME, 4)

#define RANKED(NAME, RANK)                                                                         \
  void _mlir_ciface_printMemref##RANK##d##NAME(struct ranked *view) {                              \
    print_memref("Memref", (struct unranked){RANK, view}, &NAME);                                  \
  }

// MLIR prints bytes as characters, and `index` without a sign.
ELEMENT(I8, int8_t, 1, *a == *b, "%c", *a)
ELEMENT(I16, int16_t, 1, *a == *b, "%d", *a)
ELEMENT(I32, int32_t, 1, *a == *b, "%" PRId32, *a)
ELEMENT(I64, int64_t, 1, *a == *b, "%" PRId64, *a)
ELEMENT(Ind, INDEX, 1, *a == *b, "%" PRIu64, (uint64_t)*a)
ELEMENT(F16, uint16_t, 1, *a == *b, "%g", from_f16(*a))
ELEMENT(BF16, uint16_t, 1, *a == *b, "%g", from_bf16(*a))
ELEMENT(F32, float, 1, is_close(*a, *b, 1e-6), "%g", *a)
ELEMENT(F64, double, 1, is_close(*a, *b, 1e-12), "%g", *a)
ELEMENT(C32, float, 2, a[0] == b[0] && a[1] == b[1], "(%g,%g)", a[0], a[1])
ELEMENT(C64, double, 2, a[0] == b[0] && a[1] == b[1], "(%g,%g)", a[0], a[1])
