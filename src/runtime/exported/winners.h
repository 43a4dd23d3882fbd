/* The winners of your own kernels. Choose one, load it, and call it as often as you like:

     const autotune_size size = {"N", 256};
     autotune_program* stencil = autotune_load(autotune_choose("stencil", &size, 1));
     const void* arguments[] = {out, in};
     if (stencil == NULL || autotune_call(stencil, arguments, 2) != 0) puts(autotune_error());
     autotune_release(stencil);

   A function that fails returns null or -1. One that is given the null of an earlier failure fails too, and
   keeps the message. Any thread may call any function, but a program serves one call at a time. */
#ifndef AUTOTUNE_AUTOTUNE_WINNERS_H
#define AUTOTUNE_AUTOTUNE_WINNERS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Why this thread's last failure happened. */
const char* autotune_error(void);

/* ---- The winners ---- */

typedef enum { AUTOTUNE_CPU, AUTOTUNE_OPENCL, AUTOTUNE_CUDA } autotune_backend;

typedef enum {
  AUTOTUNE_INPUT,
  AUTOTUNE_OUTPUT,
  AUTOTUNE_INOUT,
  AUTOTUNE_SCALAR,
  AUTOTUNE_SCRATCH,
  AUTOTUNE_LOCAL,
  AUTOTUNE_CONSTANT /* an input that is also in CUDA's constant memory */
} autotune_role;

typedef struct {
  const char* name;
  autotune_role role;
  const char* dtype;
  int rank;
  const int64_t* shape;
  size_t bytes;
  const void* value; /* of a scalar, as the trial had it */
  int is_optional;   /* you may give null: a scalar that follows from the knobs, __local, or plain scratch */
} autotune_argument;

typedef struct {
  const char* entry;
  size_t grid[3]; /* in blocks, in OpenCL too */
  size_t block[3];
  size_t shared_bytes;
  int argument_count;
  const int* arguments; /* positions among the winner's */
} autotune_launch;

typedef enum {
  AUTOTUNE_SIZE_FREE,    /* the function takes it as an argument */
  AUTOTUNE_SIZE_FIXED,   /* the winner is for this value alone */
  AUTOTUNE_SIZE_REQUIRED /* likewise, and it must be given to choose the winner */
} autotune_binding;

/* One of the task's "sizes", an integer macro or scalar, or an array's count of elements. */
typedef struct {
  const char* name;
  int64_t value;
  autotune_binding binding;
} autotune_tuned_size;

typedef struct {
  const char* name;   /* the task's, such as "stencil[N=256]" */
  const char* kernel; /* the same without its sizes */
  autotune_backend backend;
  const char* device; /* the chip that it was tuned on */
  int threads;        /* on a CPU */
  double seconds;     /* as logged */
  const char* config; /* as JSON */
  const char* compiler;
  const char* options; /* for OpenCL, what clBuildProgram gets */
  const char* source;  /* for OpenCL and CUDA, with its macros and its headers */
  int size_count;
  const autotune_tuned_size* sizes;
  int argument_count;
  const autotune_argument* arguments;
  int launch_count;
  const autotune_launch* launches;
  const struct autotune_details* details; /* the library's own */
} autotune_winner;

int autotune_winner_count(void);
const autotune_winner* autotune_winner_at(int index);

/* ---- Choosing and calling ----

   `kernel` is a task's name, with or without its sizes, or else the name of its first function. The winner
   has every size that you give. If none has, or if those of several tasks have, you get null.

   `arguments` are the task's, all of them and in its order. An array is its address, its cl_mem or its
   address on the GPU, and a scalar is the address of its value. Scratch that you leave null is the
   program's. */

typedef struct {
  const char* name;
  int64_t value;
} autotune_size;

typedef struct autotune_program autotune_program;
void autotune_release(autotune_program* program);

/* Of the winners that this CPU can run, it prefers that of this chip, and of this many threads. */
const autotune_winner* autotune_choose(const char* kernel, const autotune_size* sizes, int count);
/* The same, but a free size need only be the nearest. For a kernel that is right at any size. */
const autotune_winner* autotune_choose_nearest(const char* kernel, const autotune_size* sizes, int count);
autotune_program* autotune_load(const autotune_winner* winner);
/* In the trials, arrays were aligned to 64 bytes and did not overlap. */
int autotune_call(autotune_program* program, const void* const* arguments, int count);

/* These are cl_device_id, cl_context, cl_command_queue and cl_event. */
struct _cl_device_id;
struct _cl_context;
struct _cl_command_queue;
struct _cl_event;

/* Only a winner that was tuned on a device of this one's name. With null, that of any device. */
const autotune_winner* autotune_choose_opencl(const char* kernel, const autotune_size* sizes, int count,
                                              struct _cl_device_id* device);
autotune_program* autotune_load_opencl(const autotune_winner* winner, struct _cl_context* context,
                                       struct _cl_device_id* device);
/* Does not wait. Unless `events` is null, it gets an event for each launch, which you release. */
int autotune_enqueue_opencl(autotune_program* program, struct _cl_command_queue* queue,
                            const void* const* arguments, int count, struct _cl_event** events);

/* This is cudaStream_t and CUstream. */
struct CUstream_st;

/* Only a winner that was tuned on a GPU of this one's name. With -1, that of any GPU. */
const autotune_winner* autotune_choose_cuda(const char* kernel, const autotune_size* sizes, int count,
                                            int device);
/* Compiles it with NVRTC, and loads it into the current context. If there is none, the device's primary
   context becomes current. */
autotune_program* autotune_load_cuda(const autotune_winner* winner, int device);
/* Copies an AUTOTUNE_CONSTANT argument from the host to its symbol. Do so before the first call. */
int autotune_set_constant(autotune_program* program, const char* name, const void* elements);
/* Does not wait. */
int autotune_enqueue_cuda(autotune_program* program, struct CUstream_st* stream, const void* const* arguments,
                          int count);

#ifdef __cplusplus
}
#endif

#endif
