// Calls a CUDA model of one float input and one float output on streams, and compares with model_run. It
// prints why each bad call was refused. Given an argument, the model must refuse that as its input's first
// element.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define DO(call) REQUIRE((call) == 0)

enum { kSets = 3 };

typedef struct {
  float input[MODEL_INPUT0_ELEMENTS];
  float expected[MODEL_OUTPUT0_ELEMENTS];
  float found[MODEL_OUTPUT0_ELEMENTS];
  CUdeviceptr x;
  CUdeviceptr y;
  CUstream stream;
} Set;

static Set sets[kSets];
static model_instance* instance;

static void fail(const char* condition, int line) {
  fprintf(stderr, "line %d: %s\n%s\n", line, condition, model_error_text(instance));
  exit(1);
}

static void start(Set* set, CUstream stream) {
  memset(set->found, 0xff, sizeof set->found);
  DO(cuMemcpyHtoDAsync(set->x, set->input, sizeof set->input, stream));
  DO(cuMemsetD8Async(set->y, 0xff, sizeof set->found, stream));
}

static autotune_status enqueue(CUstream stream, CUdeviceptr x, CUdeviceptr y) {
  return model_enqueue(instance, stream, (const float*)(uintptr_t)x, (float*)(uintptr_t)y);
}

static void compare(Set* set, CUstream stream) {
  DO(cuMemcpyDtoHAsync(set->found, set->y, sizeof set->found, stream));
  DO(cuStreamSynchronize(stream));
  DO(memcmp(set->found, set->expected, sizeof set->found));
}

static void run_on_host_arrays(model_instance* own) {
  float found[MODEL_OUTPUT0_ELEMENTS];
  DO(model_run(own, sets[1].input, found));
  DO(memcmp(found, sets[1].expected, sizeof found));
}

static void calls_on_several_streams(void) {
  for (int i = 0; i < kSets; ++i) {
    start(&sets[i], sets[i].stream);
    DO(enqueue(sets[i].stream, sets[i].x, sets[i].y));
  }
  for (int i = kSets - 1; i >= 0; --i) compare(&sets[i], sets[i].stream);
  run_on_host_arrays(instance);
}

static void* make_another(void* made) {
  DO(model_create(NULL, made));
  run_on_host_arrays(*(model_instance**)made);
  return NULL;
}

static void a_captured_call_while_another_thread_works(void) {
  Set* set = &sets[0];
  CUgraph graph;
  CUgraphExec executable;
  pthread_t thread;
  model_instance* another = NULL;
  DO(cuStreamBeginCapture(set->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  DO(enqueue(set->stream, set->x, set->y));
  DO(pthread_create(&thread, NULL, make_another, &another));
  DO(pthread_join(thread, NULL));
  DO(cuStreamEndCapture(set->stream, &graph));
  model_destroy(another);
  DO(cuGraphInstantiateWithFlags(&executable, graph, 0));
  for (int round = 0; round < 2; ++round) {
    start(set, set->stream);
    DO(cuGraphLaunch(executable, set->stream));
    compare(set, set->stream);
    run_on_host_arrays(instance);
  }
  DO(cuGraphExecDestroy(executable));
  DO(cuGraphDestroy(graph));
}

static void refuse(CUstream stream, CUdeviceptr x, CUdeviceptr y) {
  REQUIRE(enqueue(stream, x, y) == AUTOTUNE_BAD_ARGUMENT);
  puts(model_error_text(instance));
}

static void bad_arguments(CUcontext context) {
  const Set* set = &sets[0];
  refuse(set->stream, set->x, 0);
  refuse(set->stream, (uintptr_t)set->input, set->y);
  refuse(set->stream, set->x + 4, set->y);
  refuse(set->stream, set->x, set->x);
  int devices = 0;
  DO(cuDeviceGetCount(&devices));
  if (devices < 2) return;
  CUcontext other;
  CUstream stream;
  DO(cuDevicePrimaryCtxRetain(&other, 1));
  DO(cuCtxSetCurrent(other));
  DO(cuStreamCreate(&stream, 0));
  refuse(NULL, set->x, set->y);
  DO(cuCtxSetCurrent(context));
  refuse(stream, set->x, set->y);
}

static void bad_input(float first) {
  Set* set = &sets[0];
  const float sound = set->input[0];
  set->input[0] = first;
  start(set, set->stream);
  DO(enqueue(set->stream, set->x, set->y));
  REQUIRE(model_wait(instance) == AUTOTUNE_BAD_INPUT);
  puts(model_error_text(instance));
  set->input[0] = sound;
  start(set, set->stream);
  DO(enqueue(set->stream, set->x, set->y));
  DO(model_wait(instance));
  compare(set, NULL);
}

static void creating_and_destroying_both_wait(void) {
  Set* set = &sets[1];
  start(set, set->stream);
  DO(cuStreamSynchronize(set->stream));
  DO(model_create(NULL, &instance));
  DO(enqueue(set->stream, set->x, set->y));
  model_destroy(instance);
  instance = NULL;
  compare(set, NULL);
}

int main(int count, char** words) {
  CUcontext context;
  DO(model_create(NULL, &instance));
  DO(model_wait(instance));
  for (int i = 0; i < kSets; ++i) {
    for (int k = 0; k < MODEL_INPUT0_ELEMENTS; ++k) sets[i].input[k] = (float)((k + i) % 7) / 4;
    DO(model_run(instance, sets[i].input, sets[i].expected));
  }
  REQUIRE(memcmp(sets[0].expected, sets[1].expected, sizeof sets->expected) != 0);
  DO(cuCtxGetCurrent(&context));
  REQUIRE(context == NULL);

  DO(cuDevicePrimaryCtxRetain(&context, 0));
  DO(cuCtxSetCurrent(context));
  for (int i = 0; i < kSets; ++i) {
    DO(cuMemAlloc(&sets[i].x, sizeof sets[i].input));
    DO(cuMemAlloc(&sets[i].y, sizeof sets[i].found));
    if (i + 1 < kSets) DO(cuStreamCreate(&sets[i].stream, CU_STREAM_NON_BLOCKING));
  }
  calls_on_several_streams();
  a_captured_call_while_another_thread_works();
  bad_arguments(context);
  if (count > 1) bad_input(strtof(words[1], NULL));
  model_destroy(instance);
  creating_and_destroying_both_wait();
  return 0;
}
