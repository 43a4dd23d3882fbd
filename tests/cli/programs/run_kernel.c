// Reads X, W and the bias of the task "conv", and writes its output three times: as made by the calling
// thread, by the library's pool, and by a pool of ours.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "autotune_kernels.h"

static float x[14 * 14 * 32], w[48 * 32 * 3 * 3], bias[48], y[14 * 14 * 48];

static void run_backwards(void* context, int count, void (*body)(void*, int), void* job) {
  (void)context;
  while (count > 0) body(job, --count);
}

int main(void) {
  if (fread(x, sizeof x, 1, stdin) + fread(w, sizeof w, 1, stdin) + fread(bias, sizeof bias, 1, stdin) != 3)
    return 2;
  void* packed = malloc(TUNED_CONV_PACKED_BYTES);
  void* workspace = malloc(tuned_conv_workspace_bytes(3));
  autotune_threads own = {3, run_backwards, NULL};
  autotune_threads* pools[] = {NULL, tuned_threads_create(3), &own};
  autotune_status status = tuned_conv_pack(w, bias, packed);
  memset(w, 0, sizeof w);
  for (int i = 0; i < 3 && status == AUTOTUNE_OK; ++i) {
    memset(y, 0xff, sizeof y);
    status = tuned_conv_run(x, y, packed, workspace, pools[i]);
    fwrite(y, sizeof y, 1, stdout);
  }
  tuned_threads_destroy(pools[1]);
  fputs(tuned_status_text(status), stderr);
  return status != AUTOTUNE_OK;
}
