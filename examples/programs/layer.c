// kiln compile layer.mlir -t cpu --emit program -o layer.so --header layer.h
// cc layer.c -lkiln_runtime -o layer && ./layer layer.so
#include <stdio.h>

#include "layer.h"

int main(int count, char **arguments) {
  static float x[3 * 64], w[64 * 32];
  for (int i = 0; i < 3 * 64; i++) x[i] = 2;
  for (int i = 0; i < 64 * 32; i++) w[i] = 0.5f;

  kiln_program *program = kiln_program_load(arguments[count - 1], 0, NULL);
  kiln_tensor results[2];
  if (!program || kiln_call_main(program, x, 3, w, results)) {
    fprintf(stderr, "%s\n", kiln_error());
    kiln_program_free(program);
    return 1;
  }
  const float *sums = (const float *)results[1].data;
  printf("%zu rows, and the last has the sum %g\n", results[1].shape[0], sums[2]);
  kiln_tensor_free(&results[0]);
  kiln_tensor_free(&results[1]);
  kiln_program_free(program);
  return 0;
}
