// bench_cuda WORKLOAD LOG: each task's best kernel beside cuDNN's and cuBLAS's. scripts/gpu-check starts it.
#include "common/program.h"
#include "libraries.h"

namespace autotune::bench {
namespace {

// A GPU is not shared with other programs as cores are, so short turns will do.
constexpr Pace kPace = {.rounds = 9, .turn = 3e-3};

ExitStatus run(const Words& arguments) {
  const Workload workload = read_operators(arguments[0]);
  Gpu gpu;
  TunedKernels tuned(arguments[1], parse_target("cuda"), [&](Device& device, int64_t calls) {
    gpu.hold_back(calls);
    return device.time_calls(calls);
  });
  std::vector<Library> libraries;
  for (const Precision precision : {Precision::kFloat32, Precision::kTf32})
    libraries.insert(libraries.end(), {cudnn_library(gpu, precision), cublas_library(gpu, precision)});
  return compare(workload, tuned, libraries, kPace);
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {"WORKLOAD", "LOG"}, autotune::bench::run);
}
