/* Calls kiln's programs. Link with -lkiln_runtime. */
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_program kiln_program;

/* An array in row-major order. A scalar has the rank 0. */
typedef struct {
  /* As NumPy has it: 'f', 'i', 'u', 'b' or 'c'. bf16 and the smaller floats are 'u', their bits. */
  char kind;
  /* In bytes. */
  size_t element_size;
  size_t rank;
  const size_t *shape;
  /* Of arguments, only a memref is written to. */
  void *data;
  /* Null in an argument. */
  void *owner;
} kiln_tensor;

/* Null on failure. With 0 threads, all cores work. `device` is null, or a GPU's number or a part of its name. */
kiln_program *kiln_program_load(const char *path, size_t threads, const char *device);
void kiln_program_free(kiln_program *program);

/* 0, or else -1 and no results. Any thread may call. Each result is the caller's to free, and outlives the program. */
int kiln_program_call(const kiln_program *program, const char *function, const kiln_tensor *arguments,
                      size_t argument_count, kiln_tensor *results, size_t result_count);
void kiln_tensor_free(kiln_tensor *result);

/* Why this thread's last failure happened. It lasts until the next. */
const char *kiln_error(void);

#ifdef __cplusplus
}
#endif

#endif
