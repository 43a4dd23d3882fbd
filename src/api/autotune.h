/* libautotune: compiles an ONNX model in your process, with the winners of your logs, and runs it.

     autotune_model* model;
     autotune_model_open("model.onnx", &options, &model);
     autotune_instance* instance;
     autotune_instance_create(model, NULL, &instance);
     autotune_model_describe_outputs(model, inputs, outputs);    (then give each output its data)
     autotune_instance_run(instance, inputs, outputs);
     autotune_instance_destroy(instance);
     autotune_model_close(model);

   A model may be used by any threads at once, and an instance by one at a time. The library installs no
   signal handler, sets no variable, starts no process, prints nothing and never exits, though a GPU's driver
   may. */
#ifndef AUTOTUNE_LIBRARY_1
#define AUTOTUNE_LIBRARY_1

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "runtime/size_types.h"
#include "runtime/types.h"

/* The model, a log or an option cannot be read or compiled. */
#define AUTOTUNE_BAD_MODEL ((autotune_status)10)
/* A fault of the library's own. */
#define AUTOTUNE_INTERNAL_ERROR ((autotune_status)11)

enum { AUTOTUNE_MAX_RANK = 16 };

typedef struct autotune_model autotune_model;
typedef struct autotune_instance autotune_instance;

/* All zeros is a good start. Each list ends with a null, and each text is that of the flag of `autotune run`.
 */
typedef struct {
  const char* const* logs;
  const char* const* dims;   /* "tokens=1..512"; by default, those that the logs were tuned with */
  const char* const* shapes; /* "image=1x3x224x224" */
  const char* const* values; /* "sr=16000" */
  const char* target;        /* "cpu", "cuda", "opencl:1" */
  const char* math;          /* "bfloat16" */
  int exact;                 /* as --exact, unless it is 0 */
  int threads;               /* by default as many as the logs were tuned for, or else one for each core */
  const char* cache;         /* the folder of compiled code, or "off"; by default, the user's */
} autotune_model_options;

/* An input or an output of a model. An extent is fixed if its least is its most. */
typedef struct {
  const char* name;
  int32_t type;          /* as ONNX numbers them: 1 is float32 and 7 is int64 */
  const char* type_name; /* "float32" */
  int32_t rank;
  autotune_range shape[AUTOTUNE_MAX_RANK]; /* a name is a number, a size or a formula of sizes */
} autotune_port;

/* Dense and row-major, in the host's memory. Types of less than a byte are packed as in ONNX. */
typedef struct {
  void* data; /* aligned for its type. An input's is only read */
  int32_t type;
  int32_t rank;
  int64_t shape[AUTOTUNE_MAX_RANK];
} autotune_array;

const char* autotune_version(void);
/* The place, the cause and the cure of this thread's last failure. It lasts until the next. */
const char* autotune_last_error(void);

/* `options` may be null. After a failure, `*model` is null. */
autotune_status autotune_model_open(const char* path, const autotune_model_options* options,
                                    autotune_model** model);
/* Its instances may outlive it. Null is ignored. */
void autotune_model_close(autotune_model* model);

/* These three last as long as the model. */
const autotune_port* autotune_model_inputs(const autotune_model* model, size_t* count);
const autotune_port* autotune_model_outputs(const autotune_model* model, size_t* count);
/* A JSON object: "target", "threads", "tasks", "tuned" (how many of those), "cached" (whether nothing had to
   be compiled), and lists of sentences in "notes" and "warnings". */
const char* autotune_model_report(const autotune_model* model);

/* Sets the type, the rank and the shape that each output has with these inputs. Both lists are in the
   model's order, and whole. */
autotune_status autotune_model_describe_outputs(const autotune_model* model, const autotune_array* inputs,
                                                autotune_array* outputs);
size_t autotune_array_bytes(const autotune_array* array);

/* It shares the model's code and weights, and has memory for one call. With no `pool`, it has threads of its
   own. A GPU takes the calls of a model's instances in turn. */
autotune_status autotune_instance_create(const autotune_model* model, const autotune_threads* pool,
                                         autotune_instance** instance);
void autotune_instance_destroy(autotune_instance* instance);
/* The outputs must be as `autotune_model_describe_outputs` leaves them. */
autotune_status autotune_instance_run(autotune_instance* instance, const autotune_array* inputs,
                                      const autotune_array* outputs);

#ifdef __cplusplus
}
#endif

#endif
