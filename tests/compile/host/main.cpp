// A host program: it links `compile` and `runtime` alone, and compiles and runs a model in its own process.
// That must start no other process, and leave the host's signal handlers as they were.
#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "common/compiled_models.h"

namespace {

using autotune::DType;
using namespace autotune::small_models;

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal < SIGSYS; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

int64_t page_faults_of_children() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage.ru_minflt;
}

const char* first_fault() {
  const auto handlers = signal_handlers();
  const int64_t faults = page_faults_of_children();
  const DataByName data = {{"x", data_of(DType::kFloat32, {1, 2}, {1, 2})},
                           {"w", data_of(DType::kFloat32, {2, 2}, {1, -1, 3, -3}, true)}};
  const auto model = model_of({{"MatMul", {"x", "w"}, "product"}, {"Relu", {"product"}, "y"}}, data, {"y"});
  if (compiled_and_run(model, data).at(0).elements.floats() != std::vector<float>{7, 0})
    return "the answer is wrong";
  if (page_faults_of_children() != faults) return "a process was started";
  return signal_handlers() != handlers ? "a signal handler was changed" : nullptr;
}

}  // namespace

int main() {
  const char* fault = first_fault();
  std::puts(fault != nullptr ? fault : "compiled and ran a model");
  return fault != nullptr ? 1 : 0;
}
