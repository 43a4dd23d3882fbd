// Calls a model of floats, bools and empty arrays, which it gives as null, and writes the outputs.
#include <stdio.h>

#include "model.h"

int main(void) {
  const float x[] = {1e-40F, 2, 3};
  const uint8_t mask[] = {1, 0, 1};
  uint8_t flipped[3];
  float y[4][3];
  model_instance* instance = NULL;
  if (model_create(NULL, &instance) != AUTOTUNE_OK) return 2;
  const autotune_status status = model_run(instance, x, mask, NULL, flipped, y[0], y[1], y[2], y[3], NULL);
  model_destroy(instance);
  fwrite(flipped, sizeof flipped, 1, stdout);
  fwrite(y, sizeof y, 1, stdout);
  return status != AUTOTUNE_OK;
}
