// Calls the emitted product of ones, of [m, 8] by [8, 16], with 5 rows and then with too many.
#include <stdio.h>
#include <stdlib.h>

#include "autotune_kernels.h"

int main(void) {
  static float ones[64 * 16], product[64 * 16];
  for (int i = 0; i < 64 * 16; ++i) ones[i] = 1;
  void* packed = malloc(TUNED_DENSE_PACKED_BYTES);
  void* workspace = malloc(tuned_dense_workspace_bytes(1));
  tuned_dense_sizes sizes = {.m = 5};
  if (tuned_dense_pack(ones, packed) != AUTOTUNE_OK) return 1;
  if (tuned_dense_run(&sizes, ones, product, packed, workspace, NULL) != AUTOTUNE_OK) return 2;
  sizes.m = 41;
  if (tuned_dense_run(&sizes, ones, product, packed, workspace, NULL) != AUTOTUNE_BAD_SIZE) return 3;
  char why[100];
  tuned_dense_size_error(&sizes, why, sizeof why);
  printf("%g %g: %s\n", product[5 * 16 - 1], product[5 * 16], why);
  return 0;
}
