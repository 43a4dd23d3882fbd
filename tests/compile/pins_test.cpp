// What the scheduler and the code generator make of fixed tasks on fixed targets, so that a refactoring shows
// that it changed nothing. After a change that is meant, AUTOTUNE_REPIN=1 writes the files in pins/ anew.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "codegen/gpu_source.h"
#include "codegen/llvm_version.h"
#include "common/shared_files.h"
#include "compile/planner.h"
#include "schedule/schedule.h"
#include "support/files.h"
#include "support/hash.h"
#include "target/presets.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

std::vector<Target> pinned_targets() {
  return {{.model = "avx2", .isa = Isa::kAvx2, .threads = 2, .l2_bytes = 512 << 10},
          {.model = "avx512", .isa = Isa::kAvx512, .threads = 8},
          {.model = "neon", .isa = Isa::kNeon, .threads = 4},
          preset_named("h100").value(),
          preset_named("mali").value()};
}

std::string hash_of_code(const Program& program, const Target& target) {
  uint64_t hash = 0;
  for (const Kernel& kernel : program.kernels) {
    hash = hash_combine(hash, hash_bytes(target.kind == TargetKind::kCpu
                                             ? compile_kernel(program, kernel, target).launch.image
                                             : emit_gpu_source(program, kernel, target.kind).text));
  }
  return to_hex(hash);
}

// The sanitizers make it slow, so under them only every so many lines are made and checked.
size_t line_step() {
  return std::getenv("AUTOTUNE_SANITIZED") != nullptr && std::getenv("AUTOTUNE_REPIN") == nullptr ? 7 : 1;
}

void check_pinned(const std::string& name, const std::vector<std::string>& found) {
  const std::string path = AUTOTUNE_SOURCE_DIR "/tests/compile/pins/" + name;
  if (std::getenv("AUTOTUNE_REPIN") != nullptr) {
    std::ofstream file(path);
    for (const std::string& line : found) file << line << '\n';
  }
  std::ifstream file(path);
  std::string pinned;
  for (size_t line = 0; line < found.size(); ++line) {
    std::getline(file, pinned);
    if (line % line_step() == 0) CHECK(found[line] == pinned);
  }
  CHECK_FALSE(std::getline(file, pinned));
}

TEST_CASE("default configs and their code are as pinned") {
  if (!has_shared("workloads")) return;
  std::vector<std::string> configs;
  std::vector<std::string> code;
  for (const std::string name : {"resnet50", "mobilenet_v2", "bert_base", "awkward"}) {
    const Workload workload = read_workload(shared_path("workloads/" + name + ".json"));
    for (const Target& target : pinned_targets()) {
      for (const Task& task : workload.tasks) {
        configs.emplace_back();
        code.emplace_back();
        if ((code.size() - 1) % line_step() != 0) continue;
        const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
        const Point point = space->default_point();
        const std::string label = fmt::format("{} {} {}", name, task.name, target.model);
        configs.back() = label + " " + space->config_of(point).dump();
        code.back() = label + " " + hash_of_code(space->lower(point), target);
      }
    }
  }
  check_pinned("configs.txt", configs);
  if (llvm_version().starts_with("19.")) {
    check_pinned("code.txt", code);
  } else {
    MESSAGE("skipped: the code is pinned for LLVM 19");
  }
}

}  // namespace
}  // namespace autotune
