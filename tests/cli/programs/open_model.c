// Usage: open_model MODEL TARGET [LOG]...
// Prints libautotune's report. Then it answers the rows of floats in x.bin, into y.bin.
#include <stdio.h>
#include <stdlib.h>

#include "autotune.h"

static float x[1 << 16];

static void require(autotune_status status) {
  if (status == AUTOTUNE_OK) return;
  fprintf(stderr, "%s\n", autotune_last_error());
  exit(status);
}

int main(int count, char** arguments) {
  if (count < 3) return 100;
  const autotune_model_options options = {.target = arguments[2], .logs = (const char* const*)&arguments[3]};
  autotune_model* model;
  require(autotune_model_open(arguments[1], &options, &model));
  puts(autotune_model_report(model));

  FILE* file = fopen("x.bin", "rb");
  const int64_t elements = (int64_t)fread(x, sizeof *x, sizeof x / sizeof *x, file);
  fclose(file);
  const autotune_port* port = autotune_model_inputs(model, NULL);
  const autotune_array input = {x, port->type, 2, {elements / port->shape[1].most, port->shape[1].most}};
  autotune_array output;
  require(autotune_model_describe_outputs(model, &input, &output));
  output.data = malloc(autotune_array_bytes(&output));

  autotune_instance *first, *second;
  require(autotune_instance_create(model, NULL, &first));
  require(autotune_instance_create(model, NULL, &second));
  autotune_model_close(model);
  require(autotune_instance_run(first, &input, &output));
  autotune_instance_destroy(first);
  require(autotune_instance_run(second, &input, &output));
  autotune_instance_destroy(second);

  file = fopen("y.bin", "wb");
  fwrite(output.data, 1, autotune_array_bytes(&output), file);
  free(output.data);
  return fclose(file);
}
