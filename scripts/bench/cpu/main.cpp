// bench_onednn WORKLOAD LOG: each task's best kernel beside oneDNN's and OpenBLAS's. Start it with
// scripts/bench/onednn.

#include "common/comparison.h"
#include "common/program.h"
#include "onednn_kernels.h"
#include "onednn_recipes.h"
#include "openblas_kernels.h"
#include "target/host.h"

namespace autotune::bench {
namespace {

ExitStatus run(const Words& arguments) {
  const Workload workload = read_operators(arguments[0]);
  for (const Task& task : workload.tasks) refuse_unsupported(task);
  TunedKernels tuned(arguments[1], parse_target("cpu"));
  OpenMpTeam team(detect_host(tuned.target().threads).cpus);
  const Library onednn{
      .name = "oneDNN", .version = onednn_version(), .offer_kernels = [&](const Task& task, Selection& to) {
        offer_onednn_kernels(task, team, to);
      }};
  std::vector<Library> libraries = {onednn};
  if (std::ranges::all_of(workload.tasks, is_matmul)) libraries.push_back(openblas(team));
  return compare(workload, tuned, libraries, Pace(), measure_roofline(tuned.target()));
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {"WORKLOAD", "LOG"}, autotune::bench::run);
}
