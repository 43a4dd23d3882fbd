// A GPU's winners as source, a file for each kernel, with a header that says how to launch them.
#include <fmt/format.h>

#include "codegen/gpu_source.h"
#include "export/blocks_function.h"
#include "export/c_text.h"
#include "export/embedded.h"
#include "export/named_winner.h"
#include "export/size_interface.h"
#include "export/winner_library.h"
#include "ir/sizes.h"
#include "schedule/schedule.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

constexpr const char* kLaunchesHeader = R"(/* @TITLE@
   @SEAL@.

   Make each of a task's buffers: its tensors, which are dense and row-major, and then any that hold what one
   launch hands to the next. Do the launches in order, each in one dimension. Those marked `once` read only
   constants, and need not be repeated. */
#ifndef AUTOTUNE_AUTOTUNE_KERNELS_H
#define AUTOTUNE_AUTOTUNE_KERNELS_H

#include <stddef.h>

typedef struct {
  const char* file;
  const char* entry;
  size_t blocks;
  size_t threads; /* of a block */
  int once;
  int argument_count;
  int arguments[@MOST_ARGUMENTS@]; /* positions among the task's buffers */
  /* CUDA's dynamic shared memory. Over 48 KiB, set cudaFuncAttributeMaxDynamicSharedMemorySize first. */
  size_t shared_bytes;
} tuned_launch;
@TASKS@
#endif
)";

constexpr const char* kSizesRemark = R"(
/* For a task whose sizes vary, `_bytes` and `blocks` are the most. Before a call, copy its `_sizes` into the buffer
   _SIZES_BUFFER, and ask `_blocks` for each launch's. Skip a launch that has 0. It returns null, or else the range of a
   size that is outside it. */
)";

constexpr const char* kFixedBlocks = R"(  size_t blocks[@MACRO@_LAUNCHES];
  for (int i = 0; i < @MACRO@_LAUNCHES; ++i) blocks[i] = @PREFIX@_launches[i].blocks;
)";
constexpr const char* kRangedBlocks = R"(  const @PREFIX@_sizes sizes = @SIZES@;
  size_t blocks[@MACRO@_LAUNCHES];
  if (@PREFIX@_blocks(&sizes, blocks) != NULL) return 1;
)";
constexpr const char* kOpenClSizes =
    R"(  check(clEnqueueWriteBuffer(queue, buffers[@MACRO@_SIZES_BUFFER], CL_TRUE, 0, sizeof sizes, &sizes, 0, NULL, NULL),
        "copying the sizes");
)";
constexpr const char* kCudaSizes =
    "  cudaMemcpy(buffers[@MACRO@_SIZES_BUFFER], &sizes, sizeof sizes, cudaMemcpyHostToDevice);\n";

constexpr const char* kOpenClExample =
    R"(/* Runs one of the tasks once, on zeros, on the first OpenCL device. Start it in the folder of the kernels.
   @SEAL@. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "autotune_kernels.h"

static void check(cl_int status, const char* what) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "%s failed: %d\n", what, status);
  exit(1);
}

int main(void) {
  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_device_fp_config abilities = 0;
  clGetDeviceInfo(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof abilities, &abilities, NULL);
  const char* options = abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                            ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-cl-std=CL1.2 -w";

  cl_mem buffers[@MACRO@_BUFFERS];
  for (int i = 0; i < @MACRO@_BUFFERS; ++i) {
    const size_t bytes = @PREFIX@_bytes[i];
    buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, calloc(bytes, 1), &status);
    check(status, "allocating");
  }
@SIZING@  for (int i = 0; i < @MACRO@_LAUNCHES; ++i) {
    if (blocks[i] == 0) continue;
    const tuned_launch* launch = &@PREFIX@_launches[i];
    char* source = NULL;
    size_t room = 0;
    FILE* file = fopen(launch->file, "r");
    check(file == NULL || getdelim(&source, &room, '\0', file) < 0, launch->file);
    cl_program program = clCreateProgramWithSource(context, 1, (const char**)&source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, options, NULL, NULL), "compiling");
    cl_kernel kernel = clCreateKernel(program, launch->entry, NULL);
    for (int a = 0; a < launch->argument_count; ++a)
      check(clSetKernelArg(kernel, a, sizeof(cl_mem), &buffers[launch->arguments[a]]), "setting an argument");
    const size_t all = blocks[i] * launch->threads;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &all, &launch->threads, 0, NULL, NULL), "launching");
  }
  check(clFinish(queue), "running");
  puts("@PREFIX@: no error");
  return 0;
}
)";

constexpr const char* kCudaExample = R"(// Runs one of the tasks once, on zeros. @SEAL@.
#include <cstdio>

#include "autotune_kernels.h"

@PROTOTYPES@
int main() {
  void* buffers[@MACRO@_BUFFERS] = {};
  for (int i = 0; i < @MACRO@_BUFFERS; ++i) {
    cudaMalloc(&buffers[i], @PREFIX@_bytes[i]);
    cudaMemset(buffers[i], 0, @PREFIX@_bytes[i]);
  }
@SIZING@  const void* entries[] = {@ENTRIES@};
  cudaError_t status = cudaGetLastError();
  for (int i = 0; i < @MACRO@_LAUNCHES && status == cudaSuccess; ++i) {
    if (blocks[i] == 0) continue;
    const tuned_launch& launch = @PREFIX@_launches[i];
    void* arguments[sizeof launch.arguments / sizeof(int)];
    for (int a = 0; a < launch.argument_count; ++a) arguments[a] = &buffers[launch.arguments[a]];
    status = cudaFuncSetAttribute(entries[i], cudaFuncAttributeMaxDynamicSharedMemorySize, launch.shared_bytes);
    if (status != cudaSuccess) break;
    status = cudaLaunchKernel(entries[i], dim3(blocks[i]), dim3(launch.threads), arguments,
                              launch.shared_bytes);
  }
  if (status == cudaSuccess) status = cudaDeviceSynchronize();
  std::printf("@PREFIX@: %s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
)";

constexpr const char* kOpenClCMake = R"(# @SEAL@.
# The kernels are compiled as the program runs.
cmake_minimum_required(VERSION 3.13)
project(autotune_kernels C)
find_package(OpenCL REQUIRED)

add_library(autotune_kernels INTERFACE)
target_include_directories(autotune_kernels INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(autotune_kernels INTERFACE OpenCL::OpenCL)
file(COPY@FILES@ DESTINATION .)

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  add_executable(example example.c)
  target_link_libraries(example PRIVATE autotune_kernels)
endif()
)";

constexpr const char* kCudaCMake =
    R"(# @SEAL@.
# Use it with add_subdirectory(), and link to "autotune_kernels".
cmake_minimum_required(VERSION 3.18)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES @ARCHITECTURE@)
endif()
project(autotune_kernels CUDA)

add_library(autotune_kernels STATIC@FILES@)
target_include_directories(autotune_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  add_executable(example example.cu)
  target_link_libraries(example PRIVATE autotune_kernels)
endif()
)";

// What one task's programs add up to. Of the plan, only the bytes, the blocks and their formulas are set.
struct TaskSources {
  Plan plan;
  std::map<TensorId, size_t> tensors;  // their positions among its buffers
  std::string rows;
  Json launches = Json::array();

  size_t add_buffer(const Tensor& tensor) {
    plan.buffers.push_back({.bytes = tensor.bytes().most()});
    return plan.buffers.size() - 1;
  }
};

class SourceWriter {
 public:
  explicit SourceWriter(const KernelSet& kernel_set)
      : kernel_set_(kernel_set), is_cuda_(kernel_set.device.kind == TargetKind::kCuda) {}

  void add(NamedWinner& winner) {
    const Compute& compute = winner.task.compute;
    const OpenSizes sizes = sizes_of(compute);
    TaskSources task;
    SizeFormulas formulas(sizes, task.plan);
    for (TensorId id = 0; id < std::ssize(compute.tensors); ++id) {
      if (compute.tensors[id].role != Role::kTemporary)
        task.tensors[id] = task.add_buffer(compute.tensors[id]);
    }
    const auto space = make_schedule_space(compute, kernel_set_.device, kernel_set_.cache);
    const auto& intervals = winner.intervals.empty()
                                ? std::vector<model::Choice::Interval>{{0, winner.config}}
                                : winner.intervals;
    for (size_t i = 0; i < intervals.size(); ++i) {
      std::vector<Expr> serves;
      if (i > 0) serves.push_back(at_least(work_of(compute), intervals[i].least_work));
      if (i + 1 < intervals.size()) serves.push_back(less(work_of(compute), intervals[i + 1].least_work));
      const Program program = bind_sizes(space->lower(space->point_of(intervals[i].config).value()), sizes);
      add_launches(winner.prefix, program, all_of(serves), formulas, task);
    }
    std::string sizing;
    if (!sizes.empty()) {
      winner.entry.set("sizes", sizes_json(task.plan.sizing)).set("sizes_buffer", formulas.sizes_buffer());
      sizing = blocks_function(winner.prefix, task.plan);
      if (tasks_.empty()) example_sizes_ = sizes_literal(task.plan.sizing, sizes_along(sizes, 0.5));
      has_sizes_ = true;
    }
    std::vector<int64_t> bytes;
    for (const Buffer& buffer : task.plan.buffers) bytes.push_back(buffer.bytes);
    tasks_ += fmt::format(
        "\n{0}#define {1}_BUFFERS {3}\n#define {1}_LAUNCHES {4}\nstatic const size_t {2}_bytes[] = {{{5}}};\n"
        "static const tuned_launch {2}_launches[] = {{{6}\n}};\n{7}",
        winner.comment, upper_case(winner.prefix), winner.prefix, bytes.size(), task.plan.call.size(),
        fmt::join(bytes, ", "), task.rows, sizing);
    winner.entry.set("buffer_bytes", bytes).set("launches", std::move(task.launches));
  }

  void finish() const {
    const std::string& prefix = kernel_set_.winners.front().prefix;
    write(std::string(kKernelsName) + ".h",
          filled_in(
              kLaunchesHeader,
              {{"TITLE", commented(kernel_set_.title())},
               {"MOST_ARGUMENTS", std::to_string(most_arguments_)},
               {"TASKS", (has_sizes_ ? "\n" + std::string(runtime_file("size_types.h")) + kSizesRemark : "") +
                             tasks_}}));
    write(is_cuda_ ? "example.cu" : "example.c",
          filled_in(is_cuda_ ? kCudaExample : kOpenClExample, {{"PREFIX", prefix},
                                                               {"MACRO", upper_case(prefix)},
                                                               {"PROTOTYPES", prototypes_},
                                                               {"SIZING", example_sizing(prefix)},
                                                               {"ENTRIES", entries_}}));
    write("CMakeLists.txt",
          filled_in(
              is_cuda_ ? kCudaCMake : kOpenClCMake,
              {{"FILES", files_}, {"ARCHITECTURE", std::to_string(kernel_set_.device.gpu.architecture)}}) +
              kCMakeEnding);
  }

 private:
  void add_launches(const std::string& prefix, const Program& program, const Expr& serves,
                    SizeFormulas& formulas, TaskSources& task) {
    std::map<TensorId, size_t> positions = task.tensors;
    for (const Kernel& kernel : program.kernels) {
      GpuSource source = emit_gpu_source(program, kernel, kernel_set_.device.kind);
      const std::string entry = fmt::format("{}_kernel{}", prefix, task.plan.call.size());
      const std::string file = write_source(source, entry, tasks_.empty());
      std::vector<size_t> arguments;
      for (const TensorId id : source.arguments) {
        const Tensor& buffer = program.buffers[id];
        if (!positions.contains(id))
          positions[id] = buffer.name == kSizesBuffer ? formulas.sizes_buffer() : task.add_buffer(buffer);
        arguments.push_back(positions[id]);
      }
      most_arguments_ = std::max(most_arguments_, arguments.size());
      Launch& launch = task.plan.call.emplace_back(Launch{.entry = entry});
      formulas.set_items(launch, kernel.work_items, kernel.setup ? Expr::boolean(true) : serves);
      task.rows += fmt::format("\n  {{\"{}\", \"{}\", {}, {}, {:d}, {}, {{{}}}, {}}},", file, entry,
                               launch.grid.x, kernel.threads, kernel.setup, arguments.size(),
                               fmt::join(arguments, ", "), source.dynamic_shared_bytes);
      task.launches.push_back(Json::object({{"file", file},
                                            {"entry", entry},
                                            {"blocks", launch.grid.x},
                                            {"threads", kernel.threads},
                                            {"shared_bytes", source.dynamic_shared_bytes},
                                            {"once", kernel.setup},
                                            {"arguments", arguments}}));
    }
  }

  // The statements of an example that set `blocks`, and fill the buffer of sizes.
  std::string example_sizing(const std::string& prefix) const {
    return filled_in(example_sizes_.empty()
                         ? kFixedBlocks
                         : std::string(kRangedBlocks) + (is_cuda_ ? kCudaSizes : kOpenClSizes),
                     {{"PREFIX", prefix}, {"MACRO", upper_case(prefix)}, {"SIZES", example_sizes_}});
  }

  void write(const std::string& file, std::string text) const {
    kernel_set_.destination.add_source(file, std::move(text));
  }

  std::string write_source(GpuSource& source, const std::string& entry, bool is_in_example) {
    const size_t at = source.text.find(source.entry + "(");
    source.text.replace(at, source.entry.size(), entry);
    std::string file = entry + (is_cuda_ ? ".cu" : ".cl");
    write(file, filled_in("/* @SEAL@. */\n", {}) + source.text);
    files_ += "\n  " + file;
    if (is_in_example) {
      prototypes_ += fmt::format("extern \"C\" __global__ void {};\n",
                                 source.text.substr(at, source.text.find(')', at) + 1 - at));
      entries_ += fmt::format("(const void*){}, ", entry);
    }
    return file;
  }

  const KernelSet& kernel_set_;
  bool is_cuda_;
  size_t most_arguments_ = 1;
  std::string tasks_, files_, prototypes_, entries_, example_sizes_;
  bool has_sizes_ = false;
};

}  // namespace

void write_gpu_winners(KernelSet& kernel_set) {
  SourceWriter writer(kernel_set);
  for (NamedWinner& winner : kernel_set.winners) writer.add(winner);
  writer.finish();
  kernel_set.write_manifest();
}

}  // namespace autotune::exported
