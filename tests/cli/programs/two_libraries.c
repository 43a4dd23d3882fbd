// Exits 0 if libautotune and a built library, in one program, agree on model.onnx.
#include <string.h>

#include "autotune.h"
#include "model.h"

static float x[MODEL_INPUT0_ELEMENTS], built[MODEL_OUTPUT0_ELEMENTS], opened[MODEL_OUTPUT0_ELEMENTS];

int main(void) {
  for (int i = 0; i < MODEL_INPUT0_ELEMENTS; ++i) x[i] = (float)(i % 5);
  model_instance* library;
  if (model_create(NULL, &library) != AUTOTUNE_OK || model_run(library, x, built) != AUTOTUNE_OK) return 1;
  model_destroy(library);

  autotune_model* model;
  if (autotune_model_open("model.onnx", NULL, &model) != AUTOTUNE_OK) return 2;
  const autotune_port* port = autotune_model_inputs(model, NULL);
  const autotune_array input = {x, port->type, 2, {port->shape[0].most, port->shape[1].most}};
  autotune_array output = {.data = opened};
  autotune_instance* instance;
  if (autotune_model_describe_outputs(model, &input, &output) != AUTOTUNE_OK ||
      autotune_instance_create(model, NULL, &instance) != AUTOTUNE_OK ||
      autotune_instance_run(instance, &input, &output) != AUTOTUNE_OK)
    return 3;
  autotune_instance_destroy(instance);
  autotune_model_close(model);
  return memcmp(built, opened, sizeof built) != 0 ? 4 : 0;
}
