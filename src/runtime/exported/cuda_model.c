#include "runtime/exported/cuda_model.h"

#include <string.h>

#include "runtime/cuda_graph.h"

typedef struct {
  struct CUstream_st* stream;
  const int64_t* sizes;
  void** pointers;
  const char* const* names;
} at_enqueueing;

static bool gives_size(const at_plan* plan, const at_buffer* buffer) {
  for (int i = 0; buffer->region == AT_INPUT && i < plan->size_count; ++i) {
    if (plan->sizes[i].kind != AT_GIVEN && (size_t)plan->sizes[i].input == buffer->place) return true;
  }
  return false;
}

// Whether the kernels of this call get the caller's array in place of the instance's.
static bool lends(const at_gpu_instance* instance, const at_buffer* buffer, void* const* pointers) {
  const bool is_given = buffer->region == AT_STATE
                            ? pointers[buffer->place] != NULL
                            : buffer->region == AT_INPUT || buffer->region == AT_OUTPUT;
  return is_given && at_bytes_of(buffer, instance->values) > 0 && !gives_size(instance->plan, buffer);
}

static bool overlaps(const at_buffer* one, const at_buffer* other, void* const* pointers,
                     const int64_t* values) {
  const uintptr_t start = (uintptr_t)pointers[one->place];
  const uintptr_t others_start = (uintptr_t)pointers[other->place];
  return start < others_start + at_bytes_of(other, values) && others_start < start + at_bytes_of(one, values);
}

// A kernel's fault would ruin the context for the whole program, so whatever can be refused here is. But
// memory that a captured stream allocates does not exist yet.
static bool accepts_array(const at_gpu_instance* instance, const at_buffer* buffer, const bool* is_lent,
                          const at_enqueueing* request, bool is_captured) {
  enum { kDevicePointer = 3, kInvalidValue = 1 };
  const at_plan* plan = instance->plan;
  at_cuda* own = (at_cuda*)instance->gpu;
  const uintptr_t address = (uintptr_t)request->pointers[buffer->place];
  const char* name = request->names[buffer->place];
  unsigned long long seen = 0;
  if (address == 0) return at_fail_because(&own->gpu, AT_REFUSED, "%s is null", name);
  if (!is_captured && own->api.cuPointerGetAttribute(&seen, kDevicePointer, address) == kInvalidValue)
    return at_fail_because(&own->gpu, AT_REFUSED, "%s is not in memory that the GPU can reach", name);
  if (address % kArrayAlignment != 0)
    return at_fail_because(&own->gpu, AT_REFUSED, "%s is not aligned to %d bytes", name, kArrayAlignment);
  for (int i = 0; buffer->region != AT_INPUT && i < plan->buffer_count; ++i) {
    const at_buffer* other = &plan->buffers[i];
    if (other != buffer && is_lent[i] && overlaps(buffer, other, request->pointers, instance->values))
      return at_fail_because(&own->gpu, AT_REFUSED, "%s overlaps %s", name, request->names[other->place]);
  }
  return true;
}

// Null, and the handles 1 and 2, stand for the default streams of the caller's context.
static bool accepts_stream(at_cuda* own, struct CUstream_st* stream) {
  enum { kLastDefaultStream = 2 };
  struct CUctx_st* context = own->callers_context;
  if ((uintptr_t)stream > kLastDefaultStream &&
      !at_cuda_check(own, "cuStreamGetCtx", own->api.cuStreamGetCtx(stream, &context)))
    return false;
  return context == NULL || context == own->context ||
         at_fail_because(&own->gpu, AT_REFUSED,
                         "the stream is not of the primary context of the instance's GPU");
}

static void swap_arrays(const at_gpu_instance* instance, const bool* is_lent, void** pointers) {
  for (int i = 0; i < instance->plan->buffer_count; ++i) {
    if (!is_lent[i]) continue;
    const size_t place = instance->plan->buffers[i].place;
    const uintptr_t held = instance->memory[i].address;
    instance->memory[i].address = (uintptr_t)pointers[place];
    pointers[place] = (void*)held;  // NOLINT(performance-no-int-to-ptr)
  }
}

// Unlike a copy, a fill holds its value, and the host's may be gone by the time that it runs.
static bool queue_bytes(at_cuda* own, at_memory to, const void* from, size_t bytes,
                        struct CUstream_st* stream) {
  const size_t unit = bytes % sizeof(unsigned) == 0 ? sizeof(unsigned) : 1;
  for (size_t at = 0; at < bytes; at += unit) {
    unsigned value = 0;
    memcpy(&value, (const char*)from + at, unit);
    const int code = unit == 1 ? own->api.cuMemsetD8Async(to.address + at, (unsigned char)value, 1, stream)
                               : own->api.cuMemsetD32Async(to.address + at, value, 1, stream);
    if (!at_cuda_check(own, "cuMemsetAsync", code)) return false;
  }
  return true;
}

// The last call may be on another stream, and still reading its own.
static bool queue_sizes(const at_gpu_instance* instance, const at_enqueueing* request, bool is_captured) {
  const at_plan* plan = instance->plan;
  at_cuda* own = (at_cuda*)instance->gpu;
  if (plan->size_count == 0) return true;
  bool is_queued =
      is_captured ||
      at_cuda_check(own, "cuStreamWaitEvent", own->api.cuStreamWaitEvent(request->stream, own->enqueued, 0));
  for (int i = 0; is_queued && i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if (buffer->region != AT_SIZES && !gives_size(plan, buffer)) continue;
    const void* from = buffer->region == AT_SIZES ? instance->values : request->pointers[buffer->place];
    is_queued = queue_bytes(own, instance->memory[i], from, buffer->bytes, request->stream);
  }
  return is_queued;
}

// Calls share the instance's temporaries. They cannot meet there, as the launches of one graph take turns.
// But a graph cannot be launched into a capture, so the caller's graph gets the kernels themselves.
static bool queue_call(const at_gpu_instance* instance, struct CUstream_st* stream, bool is_captured) {
  const at_plan* plan = instance->plan;
  at_cuda* own = (at_cuda*)instance->gpu;
  if (!is_captured && instance->graph != NULL) {
    return at_cuda_replay(own, instance->graph, stream) &&
           at_cuda_check(own, "cuEventRecord", own->api.cuEventRecord(own->enqueued, stream));
  }
  return at_cuda_launch_all(own, &instance->launches[plan->setup_count],
                            (size_t)(plan->launch_count - plan->setup_count), stream);
}

static autotune_status enqueue_once(at_gpu_instance* instance, const void* context) {
  const at_enqueueing* request = context;
  const at_plan* plan = instance->plan;
  at_cuda* own = (at_cuda*)instance->gpu;
  const autotune_status status = at_gpu_take_sizes(instance, &(at_call){request->sizes, request->pointers});
  if (status != AUTOTUNE_OK) return status;
  bool is_lent[plan->buffer_count + 1];
  for (int i = 0; i < plan->buffer_count; ++i)
    is_lent[i] = lends(instance, &plan->buffers[i], request->pointers);
  int capture = 0;
  bool is_sound =
      accepts_stream(own, request->stream) &&
      at_cuda_check(own, "cuStreamIsCapturing", own->api.cuStreamIsCapturing(request->stream, &capture));
  for (int i = 0; is_sound && i < plan->buffer_count; ++i)
    is_sound = !is_lent[i] || accepts_array(instance, &plan->buffers[i], is_lent, request, capture != 0);
  if (!is_sound) return own->gpu.failure.cause == AT_REFUSED ? AUTOTUNE_BAD_ARGUMENT : AUTOTUNE_DEVICE_FAILED;
  at_gpu_size_launches(instance);
  swap_arrays(instance, is_lent, request->pointers);
  const bool is_queued =
      queue_sizes(instance, request, capture != 0) && queue_call(instance, request->stream, capture != 0);
  swap_arrays(instance, is_lent, request->pointers);
  return is_queued ? AUTOTUNE_OK : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_enqueue(at_gpu_instance* instance, struct CUstream_st* stream, const int64_t* sizes,
                           void** pointers, const char* const* names) {
  return at_gpu_do(instance, enqueue_once, &(at_enqueueing){stream, sizes, pointers, names});
}
