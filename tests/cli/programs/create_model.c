// Prints why a model cannot be created, if it cannot.
#include <stdio.h>

#include "model.h"

int main(void) {
  model_instance* instance = NULL;
  const autotune_status status = model_create(NULL, &instance);
  printf("%d %s", status, model_error_text(instance));
  model_destroy(instance);
  return 0;
}
