// bench_clblast WORKLOAD LOG TARGET BUDGET FOLDER: each task's best kernel beside CLBlast's, which is tuned
// first. Start it with scripts/bench/clblast.
#include "clblast_tuning.h"
#include "common/comparison.h"
#include "common/program.h"

namespace autotune::bench {
namespace {

// As CLBlast has to be timed, so that both sides pay for their launches.
Seconds time_by_host_clock(Device& device, int64_t calls) {
  const Seconds start = monotonic_now();
  device.time_calls(calls);
  return monotonic_now() - start;
}

ExitStatus run(const Words& arguments) {
  const Workload workload = read_operators(arguments[0]);
  const Seconds budget = parse_duration(arguments[3]);
  TunedKernels tuned(arguments[1], parse_target(arguments[2]), time_by_host_clock);
  Clblast clblast(tuned.target());
  const Json settings = tuned_settings(clblast, tuned.target(), workload.tasks.at(0), budget, arguments[4]);
  const auto offer_kernels = [&](const Task& task, Selection& selection) {
    for (const auto& [name, setting] : settings.as_object())
      selection.offer({clblast.kernel_for(task, setting), name});
  };
  return compare(workload, tuned, {{"CLBlast", clblast_version(), offer_kernels}}, Pace());
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {"WORKLOAD", "LOG", "TARGET", "BUDGET", "FOLDER"},
                                      autotune::bench::run);
}
