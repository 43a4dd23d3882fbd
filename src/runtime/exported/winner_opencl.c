// An OpenCL winner is built from its source, in the application's own context.
#include <ctype.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/exported/winner_program.h"
#include "runtime/opencl_driver.h"

typedef struct {
  autotune_program program;
  at_opencl_api api;
  at_cl_context context;
  at_cl_program built;
  at_cl_kernel kernels[];  // by launch
} at_opencl_program;

// The application's handles come from the OpenCL that it is linked to, which need not be the usual loader.
static bool find_opencl(at_opencl_api* api) {
  void* library = dlopen(NULL, RTLD_NOW);
  if (dlsym(library, "clBuildProgram") == NULL) library = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (library == NULL) return at_refuse("there is no OpenCL: %s", dlerror());
  return true AT_OPENCL_FUNCTIONS(AT_FIND);
}

static bool opencl_did(const autotune_program* program, const char* function, int status) {
  return status == 0 || at_refuse("%s: %s failed with status %d", program->winner->name, function, status);
}

const autotune_winner* autotune_choose_opencl(const char* kernel, const autotune_size* sizes, int count,
                                              at_cl_device device) {
  enum { kDeviceName = 0x102b };
  at_request request = {kernel, sizes, count, AUTOTUNE_OPENCL, NULL, false};
  char name[1024] = "";
  if (device != NULL) {
    at_opencl_api api;
    if (!find_opencl(&api)) return NULL;
    const int status = api.clGetDeviceInfo(device, kDeviceName, sizeof name - 1, name, NULL);
    if (status != 0) return at_refuse("clGetDeviceInfo failed with status %d", status);
    for (size_t end = strlen(name); end > 0 && isspace((unsigned char)name[end - 1]);) name[--end] = '\0';
    request.device = name + strspn(name, " \t");
  }
  return at_choose(&request);
}

static void* allocate_in_opencl(autotune_program* program, size_t bytes) {
  const at_opencl_program* own = (at_opencl_program*)program;
  return own->api.clCreateBuffer(own->context, AT_CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void release_in_opencl(autotune_program* program) {
  const at_opencl_program* own = (at_opencl_program*)program;
  for (int i = 0; i < program->winner->argument_count; ++i) {
    if (program->scratch[i] != NULL) own->api.clReleaseMemObject(program->scratch[i]);
  }
  for (int i = 0; i < program->winner->launch_count; ++i) {
    if (own->kernels[i] != NULL) own->api.clReleaseKernel(own->kernels[i]);
  }
  if (own->built != NULL) own->api.clReleaseProgram(own->built);
}

static bool build_in_opencl(at_opencl_program* own, at_cl_device device) {
  const autotune_winner* winner = own->program.winner;
  const char* source = winner->source;
  int status = 0;
  own->built = own->api.clCreateProgramWithSource(own->context, 1, &source, NULL, &status);
  if (!opencl_did(&own->program, "clCreateProgramWithSource", status)) return false;
  status = own->api.clBuildProgram(own->built, 1, &device, winner->options, NULL, NULL);
  if (status != 0) {
    size_t size = 0;
    own->api.clGetProgramBuildInfo(own->built, device, AT_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char* said = calloc(size + 1, 1);
    if (said != NULL)
      own->api.clGetProgramBuildInfo(own->built, device, AT_CL_PROGRAM_BUILD_LOG, size, said, NULL);
    at_refuse("%s: clBuildProgram failed with status %d\n%s", winner->name, status, said != NULL ? said : "");
    free(said);
    return false;
  }
  for (int i = 0; i < winner->launch_count && status == 0; ++i)
    own->kernels[i] = own->api.clCreateKernel(own->built, winner->launches[i].entry, &status);
  return opencl_did(&own->program, "clCreateKernel", status);
}

autotune_program* autotune_load_opencl(const autotune_winner* winner, at_cl_context context,
                                       at_cl_device device) {
  if (winner == NULL) return NULL;
  const size_t bytes = sizeof(at_opencl_program) + winner->launch_count * sizeof(at_cl_kernel);
  autotune_program* program = at_new_program(winner, AUTOTUNE_OPENCL, bytes, release_in_opencl);
  if (program == NULL) return NULL;
  at_opencl_program* own = (at_opencl_program*)program;
  own->context = context;
  if (find_opencl(&own->api) && build_in_opencl(own, device)) return program;
  autotune_release(program);
  return NULL;
}

// Each waits for the one before, as the queue may be out of order.
static bool enqueue_launch(const at_opencl_program* own, at_cl_queue queue, int index, at_cl_event* events) {
  const autotune_program* program = &own->program;
  const autotune_launch* launch = &program->winner->launches[index];
  for (int i = 0; i < launch->argument_count; ++i) {
    const autotune_argument* argument = &program->winner->arguments[launch->arguments[i]];
    void* const* bound = &program->bound[launch->arguments[i]];
    const bool is_buffer = argument->role != AUTOTUNE_SCALAR && argument->role != AUTOTUNE_LOCAL;
    const void* value = is_buffer ? (const void*)bound : argument->role == AUTOTUNE_SCALAR ? *bound : NULL;
    const int status = own->api.clSetKernelArg(own->kernels[index], i,
                                               is_buffer ? sizeof(at_cl_mem) : argument->bytes, value);
    if (status != 0)
      return at_refuse("%s: clSetKernelArg of %s failed with status %d", launch->entry, argument->name,
                       status);
  }
  size_t threads[3];
  for (int axis = 0; axis < 3; ++axis) threads[axis] = launch->grid[axis] * launch->block[axis];
  return opencl_did(
      program, "clEnqueueNDRangeKernel",
      own->api.clEnqueueNDRangeKernel(queue, own->kernels[index], 3, NULL, threads, launch->block, index > 0,
                                      index > 0 ? &events[index - 1] : NULL, &events[index]));
}

int autotune_enqueue_opencl(autotune_program* program, at_cl_queue queue, const void* const* arguments,
                            int count, at_cl_event* events) {
  if (!at_bind_arguments(program, AUTOTUNE_OPENCL, arguments, count, allocate_in_opencl)) return -1;
  const at_opencl_program* own = (at_opencl_program*)program;
  const int launches = program->winner->launch_count;
  at_cl_event unwanted[launches];
  at_cl_event* made = events != NULL ? events : unwanted;
  int done = 0;
  while (done < launches && enqueue_launch(own, queue, done, made)) ++done;
  for (int i = 0; i < done && (events == NULL || done < launches); ++i) own->api.clReleaseEvent(made[i]);
  return done == launches ? 0 : -1;
}
