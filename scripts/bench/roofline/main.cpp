// Prints this CPU's multiply-add limit on all its cores, in FLOP/s.
#include "common/program.h"
#include "common/roofline.h"
#include "target/host.h"

namespace autotune::bench {
namespace {

ExitStatus run(const Words&) {
  fmt::print("{}\n", measure_roofline(detect_host().target).flops);
  return kExitDone;
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {}, autotune::bench::run);
}
