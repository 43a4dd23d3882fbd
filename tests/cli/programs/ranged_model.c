// Calls a model of x[rows, 8] to y[rows / 2, 10] at each number of rows that it is given. It prints the
// output's shape and sum, or why the call was refused. The header of a library for fixed shapes comes first.
// clang-format off
#include "fixed.h"
#include "model.h"
// clang-format on

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static float x[MODEL_INPUT0_MOST_ELEMENTS];
static float y[MODEL_OUTPUT0_MOST_ELEMENTS + 1];

int main(int count, char** words) {
  const float untouched = -1234;
  model_instance* instance = NULL;
  if (model_create(NULL, &instance) != AUTOTUNE_OK) return 1;
  if (model_run(instance, NULL, x, y) != AUTOTUNE_BAD_ARGUMENT) return 2;
  for (const autotune_range* range = model_ranges(); range->name != NULL; ++range)
    printf("%s %d %d\n", range->name, (int)range->least, (int)range->most);
  for (int i = 0; i < MODEL_INPUT0_MOST_ELEMENTS; ++i) x[i] = (float)(i % 7);

  for (int word = 1; word < count; ++word) {
    const model_sizes sizes = {.rows = atoll(words[word])};
    model_shapes shapes = {0};
    const autotune_status foretold = model_shapes_at(&sizes, &shapes);
    for (int i = 0; i <= MODEL_OUTPUT0_MOST_ELEMENTS; ++i) y[i] = untouched;
    const autotune_status status = model_run(instance, &sizes, sizes.rows ? x : NULL, sizes.rows ? y : NULL);
    if (status != foretold || strcmp(model_error_text(instance), model_error_text(NULL)) != 0) return 3;
    double sum = 0;
    for (int i = 0; i <= MODEL_OUTPUT0_MOST_ELEMENTS; ++i) {
      if (i < shapes.output0.elements) sum += y[i];
      if (i >= shapes.output0.elements && y[i] != untouched) return 4;
    }
    if (status == AUTOTUNE_BAD_SIZE) {
      puts(model_error_text(instance));
    } else {
      printf("%d %d %d %f\n", (int)shapes.output0.extents[0], (int)shapes.output0.extents[1],
             (int)shapes.output0.bytes, sum);
    }
  }
  model_destroy(instance);
  return fixed_status_text(AUTOTUNE_OK) == NULL;
}
