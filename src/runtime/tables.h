// A plan as the runtime reads it: plain tables, which a library has as C source and a process builds in
// memory.
#ifndef AUTOTUNE_RUNTIME_TABLES_H
#define AUTOTUNE_RUNTIME_TABLES_H

#include <stdbool.h>

#include "runtime/size_types.h"
#include "runtime/types.h"

#define AT_EXPORT __attribute__((visibility("default")))

// In place of a formula's row.
enum { AT_FIXED = -1 };

typedef enum {
  AT_INPUT,
  AT_OUTPUT,
  AT_STATE,  // both of those. If the caller gives null, the instance's own is used
  AT_PACKED,
  AT_WORKSPACE,
  AT_VARYING,  // a temporary whose bytes follow the sizes. Each call lays these out anew, with no gaps
  AT_SIZES,
} at_region;

typedef struct {
  at_region region;
  size_t place;      // among the caller's pointers or the varying buffers, or else an offset
  size_t bytes;      // the most
  int actual_bytes;  // a formula's row
} at_buffer;

typedef struct {
  size_t code;        // the offset of a CPU's entry, of a cubin, or of OpenCL source
  const char* entry;  // on a GPU
  int64_t items;      // on a GPU, blocks
  int64_t threads;    // of a block
  int first_argument;
  int argument_count;
  size_t shared_bytes;  // CUDA's dynamic shared memory
  size_t ptx;           // in a CUDA library, the offset of what the cubin was made from
  int actual_items;     // a formula's row; `items` is then the most
} at_launch;

typedef struct {
  int buffer;  // one int32 of the workspace, which a call leaves at 0 if all is well
  const char* message;
  int launch;  // the first that sets it. A call that skips this one leaves it meaningless
} at_assertion;

// Whether the caller gives a size, or else the type of the input that holds it.
// A float stands for its rank among all floats.
typedef enum { AT_GIVEN, AT_SIGNED, AT_UNSIGNED, AT_BOOL, AT_FLOAT } at_size_kind;

// These four are as in plan/sizing.h.
typedef enum {
  AT_SIZE,
  AT_NUMBER,
  AT_ADD_SCALED,
  AT_PRODUCT,
  AT_QUOTIENT,
  AT_MODULO,
  AT_MIN,
  AT_MAX,
  AT_NON_NEGATIVE,
  AT_SELECT
} at_operation;

typedef struct {
  at_operation op;
  int a;
  int b;
  int64_t c;
} at_formula;

typedef struct {
  const char* name;
  int64_t least;
  int64_t most;
  const char* origin;
  at_size_kind kind;
  int input;  // among the caller's pointers, unless it is given
  int bytes;  // of that
} at_size;

typedef struct {
  int holds;
  const char* message;
} at_rule;

typedef struct at_driver at_driver;

typedef struct {
  const unsigned char* code;
  const at_buffer* buffers;
  int buffer_count;
  const int* arguments;  // positions among the buffers
  int argument_count;
  const at_launch* launches;
  int setup_count;  // of the first launches, which a GPU runs only once. A CPU's weights are packed ahead
  int launch_count;
  const at_assertion* assertions;
  int assertion_count;
  const at_size* sizes;
  int size_count;
  const at_formula* formulas;
  int formula_count;
  const at_rule* rules;
  int rule_count;
  int varying_count;
  size_t varying_bytes;  // the most that those buffers take together
  size_t packed_bytes;
  size_t workspace_bytes;
  size_t scratch_bytes;         // for each thread
  const char* isa;              // of a CPU
  const char* const* features;  // that its kernels use besides
  int feature_count;
  int threads;              // that it was tuned for
  const at_driver* driver;  // of a GPU
  // Only of a CUDA library, which may meet any card and any driver:
  int architecture;   // as in sm_90
  int nvrtc_version;  // as in 12040 for 12.4
} at_plan;

// To be freed. Null if the system refuses.
void* at_allocate(size_t bytes);

const char* at_status_text(autotune_status status);

#endif
