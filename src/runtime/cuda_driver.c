// It works in the device's primary context, as libraries such as cuBLAS do, and leaves the caller's current.
// All goes to a stream of its own, which neither waits for the program's default stream nor holds it up.
#include "runtime/cuda_driver.h"

#include <limits.h>

#include "runtime/cuda_graph.h"

// For a version's "%d.%d".
#define AT_CUDA_VERSION(version) (version) / 1000, (version) % 1000 / 10

static bool cuda_fail(at_cuda* own, at_failure failure) {
  const char* meaning = NULL;
  own->api.cuGetErrorString(failure.code, &meaning);
  return at_fail(&own->gpu, failure, meaning);
}

bool at_cuda_check(at_cuda* own, const char* call, int code) {
  return code == 0 || cuda_fail(own, (at_failure){AT_CALL_FAILED, call, code});
}

// Without the relaxed mode, our allocating or waiting would fail while another thread captures a graph, and
// would ruin that capture.
static bool cuda_enter(at_gpu* gpu) {
  enum { kRelaxedCapture = 2 };
  at_cuda* own = (at_cuda*)gpu;
  own->callers_capture_mode = kRelaxedCapture;
  return at_cuda_check(own, "cuCtxGetCurrent", own->api.cuCtxGetCurrent(&own->callers_context)) &&
         at_cuda_check(own, "cuCtxSetCurrent", own->api.cuCtxSetCurrent(own->context)) &&
         at_cuda_check(own, "cuThreadExchangeStreamCaptureMode",
                       own->api.cuThreadExchangeStreamCaptureMode(&own->callers_capture_mode));
}

static bool cuda_leave(at_gpu* gpu) {
  at_cuda* own = (at_cuda*)gpu;
  own->api.cuThreadExchangeStreamCaptureMode(&own->callers_capture_mode);
  return at_cuda_check(own, "cuCtxSetCurrent", own->api.cuCtxSetCurrent(own->callers_context));
}

// The version comes first, as it is why an old driver lacks a function.
static bool import_cuda(at_cuda* own) {
  if (!at_import(&own->gpu, "cuDriverGetVersion", (void*)&own->api.cuDriverGetVersion)) return false;
  if (own->api.cuDriverGetVersion(&own->version) == 0 && own->version < kOldestCudaDriver) {
    return at_fail_because(&own->gpu, AT_OLD_DRIVER,
                           "the driver is of CUDA %d.%d, and the oldest that will do is %d.%d",
                           AT_CUDA_VERSION(own->version), AT_CUDA_VERSION(kOldestCudaDriver));
  }
  if (!at_import(&own->gpu, "cuGraphNodeSetEnabled", (void*)&own->api.cuGraphNodeSetEnabled))
    at_forget_failure(&own->gpu);
  return true AT_CUDA_FUNCTIONS(AT_IMPORT);
}

static bool make_stream(at_cuda* own) {
  enum { kNonBlockingStream = 1, kUntimedEvent = 2 };
  if (!cuda_enter(&own->gpu)) return false;
  const bool is_made =
      at_cuda_check(own, "cuStreamCreate", own->api.cuStreamCreate(&own->stream, kNonBlockingStream)) &&
      at_cuda_check(own, "cuEventCreate", own->api.cuEventCreate(&own->enqueued, kUntimedEvent));
  return cuda_leave(&own->gpu) && is_made;
}

static bool cuda_open(at_gpu* gpu, int index, bool is_timed) {
  (void)is_timed;
  at_cuda* own = (at_cuda*)gpu;
  if (!import_cuda(own)) return false;
  const int code = own->api.cuInit(0);
  if (code != 0) return cuda_fail(own, (at_failure){AT_NO_START, "cuInit", code});
  int count = 0;
  if (!at_cuda_check(own, "cuDeviceGetCount", own->api.cuDeviceGetCount(&count))) return false;
  if (index < 0 || index >= count)
    return at_fail(gpu, (at_failure){.cause = AT_NO_SUCH_DEVICE, .number = (size_t)count}, NULL);
  return at_cuda_check(own, "cuDeviceGet", own->api.cuDeviceGet(&own->device, index)) &&
         at_cuda_check(own, "cuDevicePrimaryCtxRetain",
                       own->api.cuDevicePrimaryCtxRetain(&own->context, own->device)) &&
         make_stream(own);
}

static void cuda_close(at_gpu* gpu) {
  const at_cuda* own = (at_cuda*)gpu;
  if (own->stream != NULL && cuda_enter(gpu)) {
    if (own->enqueued != NULL) own->api.cuEventDestroy_v2(own->enqueued);
    own->api.cuStreamDestroy_v2(own->stream);
    cuda_leave(gpu);
  }
  if (own->context != NULL) own->api.cuDevicePrimaryCtxRelease_v2(own->device);
}

static bool cuda_allocate(at_gpu* gpu, size_t bytes, at_memory* memory) {
  at_cuda* own = (at_cuda*)gpu;
  const int code = own->api.cuMemAlloc_v2(&memory->address, bytes);
  return code == 0 || cuda_fail(own, (at_failure){AT_CALL_FAILED, "cuMemAlloc", code, bytes});
}

static void cuda_release(at_gpu* gpu, at_memory memory) { ((at_cuda*)gpu)->api.cuMemFree_v2(memory.address); }

static bool wait_for_stream(at_cuda* own) {
  return at_cuda_check(own, "cuStreamSynchronize", own->api.cuStreamSynchronize(own->stream));
}

static bool cuda_write(at_gpu* gpu, at_memory to, size_t offset, const void* from, size_t bytes) {
  at_cuda* own = (at_cuda*)gpu;
  const int code = own->api.cuMemcpyHtoDAsync_v2(to.address + offset, from, bytes, own->stream);
  return at_cuda_check(own, "cuMemcpyHtoDAsync", code) && wait_for_stream(own);
}

static bool cuda_read(at_gpu* gpu, void* to, at_memory from, size_t offset, size_t bytes) {
  at_cuda* own = (at_cuda*)gpu;
  const int code = own->api.cuMemcpyDtoHAsync_v2(to, from.address + offset, bytes, own->stream);
  return at_cuda_check(own, "cuMemcpyDtoHAsync", code) && wait_for_stream(own);
}

static bool cuda_finish(at_gpu* gpu) {
  at_cuda* own = (at_cuda*)gpu;
  return at_cuda_check(own, "cuEventSynchronize", own->api.cuEventSynchronize(own->enqueued)) &&
         wait_for_stream(own);
}

static bool cuda_load(at_gpu* gpu, const char* code, const char* entry, const char* options,
                      at_gpu_kernel* kernel) {
  (void)options;
  at_cuda* own = (at_cuda*)gpu;
  struct CUmod_st* module = NULL;
  if (!at_cuda_check(own, "cuModuleLoadData", own->api.cuModuleLoadData(&module, code))) return false;
  struct CUfunc_st* function = NULL;
  const int result = own->api.cuModuleGetFunction(&function, module, entry);
  *kernel = (at_gpu_kernel){module, function};
  return result == 0 || at_fail(gpu, (at_failure){AT_CALL_FAILED, "cuModuleGetFunction", result}, entry);
}

static void cuda_unload(at_gpu* gpu, const at_gpu_kernel* kernel) {
  if (kernel->module != NULL) ((at_cuda*)gpu)->api.cuModuleUnload(kernel->module);
}

static int device_attribute(const at_cuda* own, int attribute) {
  int value = 0;
  own->api.cuDeviceGetAttribute(&value, attribute, own->device);
  return value;
}

// A cubin serves the cards of one generation, and every driver of its release. PTX serves all later cards,
// but only a driver that is as new as its compiler. An update is no cure that a Jetson can follow.
static bool cuda_load_built(at_gpu* gpu, const at_plan* plan, const at_launch* row, at_gpu_kernel* kernel) {
  enum { kCapabilityMajor = 75, kCapabilityMinor = 76, kPtxTooNew = 222 };
  const at_cuda* own = (at_cuda*)gpu;
  const int architecture =
      10 * device_attribute(own, kCapabilityMajor) + device_attribute(own, kCapabilityMinor);
  if (architecture < plan->architecture) {
    return at_fail_because(gpu, AT_REFUSED,
                           "the GPU is an sm_%d, and the code needs sm_%d or later; build it for this GPU",
                           architecture, plan->architecture);
  }
  if (own->version / 1000 < plan->nvrtc_version / 1000) {
    return at_fail_because(
        gpu, AT_OLD_DRIVER,
        "the driver is of CUDA %d.%d, and the code needs CUDA %d.0 or later; build it with NVRTC %d, which "
        "`autotune build` takes if it is given this device or a log of it",
        AT_CUDA_VERSION(own->version), plan->nvrtc_version / 1000, own->version / 1000);
  }
  const char* code = (const char*)plan->code;
  if (cuda_load(gpu, code + row->code, row->entry, NULL, kernel)) return true;
  // A driver that loads lazily refuses only the function.
  cuda_unload(gpu, kernel);
  kernel->module = NULL;
  at_forget_failure(gpu);
  if (cuda_load(gpu, code + row->ptx, row->entry, NULL, kernel)) return true;
  if (gpu->failure.code != kPtxTooNew) return false;
  at_forget_failure(gpu);
  return at_fail_because(gpu, AT_OLD_DRIVER,
                         "the driver is of CUDA %d.%d, and on this sm_%d the code needs CUDA %d.%d or later; "
                         "build it for this GPU",
                         AT_CUDA_VERSION(own->version), architecture, AT_CUDA_VERSION(plan->nvrtc_version));
}

// A kernel must ask for more than 48 KiB.
static bool cuda_allow_shared(at_gpu* gpu, at_gpu_kernel* kernel, size_t bytes) {
  enum { kMaxDynamicSharedBytes = 8, kMostSharedBytes = 97, kInvalidValue = 1 };
  if (bytes <= kernel->shared_bytes) return true;
  at_cuda* own = (at_cuda*)gpu;
  const int code = bytes > INT_MAX
                       ? kInvalidValue
                       : own->api.cuFuncSetAttribute(kernel->entry, kMaxDynamicSharedBytes, (int)bytes);
  if (code == kInvalidValue) {
    return at_fail_because(
        gpu, AT_NO_SHARED_MEMORY,
        "a kernel asks for %zu bytes of dynamic shared memory, and this GPU gives a block %d in all", bytes,
        device_attribute(own, kMostSharedBytes));
  }
  if (code == 0) kernel->shared_bytes = bytes;
  return at_cuda_check(own, "cuFuncSetAttribute", code);
}

bool at_cuda_launch(at_cuda* own, const at_gpu_launch* launch, struct CUstream_st* stream) {
  const size_t* grid = launch->grid;
  const size_t* block = launch->block;
  const int code =
      own->api.cuLaunchKernel(launch->kernel->entry, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                              launch->shared_bytes, stream, launch->values, NULL);
  return at_cuda_check(own, "cuLaunchKernel", code);
}

bool at_cuda_launch_all(at_cuda* own, const at_gpu_launch* launches, size_t count,
                        struct CUstream_st* stream) {
  for (size_t i = 0; i < count; ++i) {
    if (launches[i].grid[0] != 0 && !at_cuda_launch(own, &launches[i], stream)) return false;
  }
  return true;
}

static bool cuda_launch(at_gpu* gpu, const at_gpu_launch* launch, struct _cl_event** event) {
  (void)event;
  return at_cuda_launch((at_cuda*)gpu, launch, ((at_cuda*)gpu)->stream);
}

static bool cuda_replay(at_gpu* gpu, at_graph* graph) {
  return at_cuda_replay((at_cuda*)gpu, graph, ((at_cuda*)gpu)->stream);
}

const at_driver at_cuda_driver = {.usual_library = "libcuda.so.1",
                                  .gpu_bytes = sizeof(at_cuda),
                                  .open = cuda_open,
                                  .close = cuda_close,
                                  .enter = cuda_enter,
                                  .leave = cuda_leave,
                                  .allocate = cuda_allocate,
                                  .release = cuda_release,
                                  .write = cuda_write,
                                  .read = cuda_read,
                                  .load = cuda_load,
                                  .unload = cuda_unload,
                                  .launch = cuda_launch,
                                  .finish = cuda_finish,
                                  .load_built = cuda_load_built,
                                  .allow_shared = cuda_allow_shared,
                                  .record = at_cuda_record,
                                  .replay = cuda_replay,
                                  .discard = at_cuda_discard};
