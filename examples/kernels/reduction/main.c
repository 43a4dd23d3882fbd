// Sums an array on the OpenCL device that the reduction was tuned on, checks the answer, and times it.
// Usage: reduction [SECONDS]    (to spend on timing)
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "autotune_winners.h"

enum { kElements = 1 << 22, kLaunches = 2, kMostSamples = 10000, kMostDevices = 16 };

static void require(int holds, const char* cause) {
  if (holds) return;
  fprintf(stderr, "%s\n", cause);
  exit(1);
}

// As in a trial, or PoCL's threads may share a core. It takes CPUs 0, 1, and so on, so all must be allowed.
static void pin_pocl(void) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
      CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_ONLN))
    setenv("POCL_AFFINITY", "1", 0);
}

// The first device that has a winner.
static const autotune_winner* choose(cl_device_id* device) {
  const autotune_size size = {"N", kElements};
  cl_platform_id platforms[kMostDevices];
  cl_uint platform_count = 0;
  clGetPlatformIDs(kMostDevices, platforms, &platform_count);
  require(platform_count > 0, "there is no OpenCL platform");
  for (cl_uint p = 0; p < platform_count && p < kMostDevices; ++p) {
    cl_device_id devices[kMostDevices];
    cl_uint count = 0;
    clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, kMostDevices, devices, &count);
    for (cl_uint d = 0; d < count && d < kMostDevices; ++d) {
      *device = devices[d];
      const autotune_winner* winner = autotune_choose_opencl("reduction", &size, 1, *device);
      if (winner != NULL) return winner;
    }
  }
  return NULL;
}

// As in a trial: by the device's clock, from the first launch's start to the last one's end.
static double seconds_for(int calls, autotune_program* sum, cl_command_queue queue, const void** arguments) {
  cl_event events[calls][kLaunches];
  for (int i = 0; i < calls; ++i)
    require(autotune_enqueue_opencl(sum, queue, arguments, 4, events[i]) == 0, autotune_error());
  clFinish(queue);
  cl_ulong start = 0;
  cl_ulong end = 0;
  clGetEventProfilingInfo(events[0][0], CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
  clGetEventProfilingInfo(events[calls - 1][kLaunches - 1], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
  for (int i = 0; i < calls * kLaunches; ++i) clReleaseEvent(events[i / kLaunches][i % kLaunches]);
  return 1e-9 * (double)(end - start);
}

static int by_value(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

// A sample is as many calls as fill 1 ms, and the time is their median. There are many, so that a spell of
// other work on the machine does not move it.
static double seconds_of_one(double budget, autotune_program* sum, cl_command_queue queue,
                             const void** arguments) {
  int calls = 1;
  while (calls < 1024 && seconds_for(calls, sum, queue, arguments) < 1e-3) calls *= 2;
  static double samples[kMostSamples];
  int count = 0;
  for (double spent = 0; count < 5 || (count < kMostSamples && spent < budget); spent += samples[count++])
    samples[count] = seconds_for(calls, sum, queue, arguments);
  qsort(samples, count, sizeof *samples, by_value);
  return samples[count / 2] / calls;
}

int main(int count, char** words) {
  pin_pocl();
  cl_device_id device = NULL;
  const autotune_winner* winner = choose(&device);
  require(winner != NULL, autotune_error());
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
  autotune_program* sum = autotune_load_opencl(winner, context, device);
  require(sum != NULL, autotune_error());

  static float elements[kElements];
  double expected = 0;
  for (int i = 0; i < kElements; ++i) expected += elements[i] = (float)(i % 1000) / 1000;
  cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof elements, elements, NULL);
  cl_mem total = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof(float), NULL, NULL);

  // The partial sums and the __local memory follow the knobs, so they are left to the library.
  const void* arguments[] = {total, x, NULL, NULL};
  require(autotune_enqueue_opencl(sum, queue, arguments, 4, NULL) == 0, autotune_error());
  float found = 0;
  clEnqueueReadBuffer(queue, total, CL_TRUE, 0, sizeof found, &found, 0, NULL, NULL);
  require(found > expected * 0.9999 && found < expected * 1.0001, "the answer is wrong");

  const double seconds = seconds_of_one(count > 1 ? atof(words[1]) : 0.5, sum, queue, arguments);
  printf("%-20s right, %9.2f us, logged %9.2f us, ratio %.3f\n", winner->name, seconds * 1e6,
         winner->seconds * 1e6, seconds / winner->seconds);
  autotune_release(sum);
  clReleaseMemObject(total);
  clReleaseMemObject(x);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return 0;
}
