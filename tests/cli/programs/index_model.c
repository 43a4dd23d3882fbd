// Calls a model of one int64 index with each argument in turn, on one instance, and prints what came of each.
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(int count, char** words) {
  model_instance* instance = NULL;
  if (model_create(NULL, &instance) != AUTOTUNE_OK) return 2;
  for (int i = 1; i < count; ++i) {
    const int64_t index = strtoll(words[i], NULL, 10);
    float row[MODEL_OUTPUT0_ELEMENTS];
    const autotune_status status = model_run(instance, &index, row);
    if (status == AUTOTUNE_OK) printf("%g%s\n", row[0], model_error_text(instance));
    if (status == AUTOTUNE_BAD_INPUT)
      printf("%s: %s\n", model_status_text(status), model_error_text(instance));
  }
  model_destroy(instance);
  return 0;
}
