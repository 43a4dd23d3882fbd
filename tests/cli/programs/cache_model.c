// Grows a cache of [2, past, 4] by `more` rows of ones in each step. The model sums it along that axis, and
// negates the sum unless its scalar input is 7. It prints the first element of each step: with the caller's
// own cache, with the instance's, and with ON_STREAMS from calls that are queued on two streams.
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

#define DO(call) ((call) == 0 ? (void)0 : fail(__LINE__))

enum { kSteps = 4 };
static const model_sizes steps[kSteps] = {{0, 3}, {3, 1}, {4, 1}, {5, 2}};
static const int64_t modes[kSteps] = {7, 7, -1, 7};

static model_instance* instance;
static float ones[MODEL_INPUT1_MOST_ELEMENTS];
static float sums[MODEL_OUTPUT1_ELEMENTS];

static void fail(int line) {
  fprintf(stderr, "line %d: %s\n", line, model_error_text(instance));
  exit(1);
}

static void decode(float* cache) {
  for (int i = 0; i < kSteps; ++i) {
    DO(model_run(instance, &steps[i], cache, ones, &modes[i], sums));
    printf("%g ", sums[0]);
  }
}

#ifdef ON_STREAMS
#include <cuda.h>

static void decode_on_streams(void) {
  CUcontext context;
  CUstream streams[2];
  CUdeviceptr cache, more, results[kSteps];
  DO(cuDevicePrimaryCtxRetain(&context, 0));
  DO(cuCtxSetCurrent(context));
  for (int i = 0; i < 2; ++i) DO(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
  DO(cuMemAlloc(&cache, sizeof(float) * MODEL_STATE0_ELEMENTS));
  DO(cuMemAlloc(&more, sizeof ones));
  DO(cuMemcpyHtoD(more, ones, sizeof ones));
  for (int i = 0; i < kSteps; ++i) DO(cuMemAlloc(&results[i], sizeof sums));
  for (int i = 0; i < kSteps; ++i) {
    DO(model_enqueue(instance, streams[i % 2], &steps[i], (float*)(uintptr_t)cache,
                     (const float*)(uintptr_t)more, modes[i], (float*)(uintptr_t)results[i]));
  }
  DO(model_wait(instance));
  for (int i = 0; i < kSteps; ++i) {
    DO(cuMemcpyDtoH(sums, results[i], sizeof sums));
    printf("%g ", sums[0]);
  }
}
#endif

int main(void) {
  static float cache[MODEL_STATE0_ELEMENTS];
  for (int i = 0; i < MODEL_INPUT1_MOST_ELEMENTS; ++i) ones[i] = 1;
  DO(model_create(NULL, &instance));
  decode(cache);
  // Each head has 7 rows now, at the start of its own half.
  for (int i = 0; i < MODEL_STATE0_ELEMENTS; ++i) DO(cache[i] != (i % (MODEL_STATE0_ELEMENTS / 2) < 7 * 4));
  decode(NULL);
  DO(model_clear_states(instance));
  DO(model_run(instance, &steps[3], NULL, ones, &modes[3], sums));
  DO(sums[0] != 2);
#ifdef ON_STREAMS
  decode_on_streams();
#endif
  model_destroy(instance);
  return 0;
}
