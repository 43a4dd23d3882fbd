// What a task's space holds for a target, found without running anything, so the device need not be here.
// The figures are read off the lowered program, not the scheduler's sums, and so are a check on those.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedule/schedule.h"
#include "task/task.h"

namespace autotune {

enum class Listing : uint8_t { kNone, kIr, kSource, kPtx, kAssembly };

// Of a value of --show.
Listing listing_named(std::string_view name);

struct InspectOptions {
  CacheMode cache = CacheMode::kWarm;
  std::optional<Config> config;  // in place of the default, which fills in the knobs that it leaves out
  int64_t samples = 0;
  uint64_t seed = 0;
  bool compile = false;
  int architecture = 0;  // that NVRTC compiles a GPU's kernels for; 0 for the target's own
  Listing listing = Listing::kNone;
  std::string c_compiler;  // empty for the usual one
};

struct Compilation {
  Seconds seconds = 0;
  int64_t code_bytes = 0;
  std::optional<int64_t> registers;  // these two only from NVRTC
  std::optional<int64_t> spill_bytes;
};

// On a CPU a block is a work item, and shared memory is scratch.
struct KernelFacts {
  std::string name;
  bool setup = false;
  int64_t blocks = 0;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  int64_t accumulators = 0;  // the floats that a thread adds to at once
  std::optional<Compilation> compilation;
};

struct ConfigFacts {
  Config config;
  std::vector<KernelFacts> kernels;   // those of a user's kernel only once it is compiled
  std::vector<std::string> problems;  // limits that it breaks, and a compiler's refusals
  std::string warning;

  Seconds compile_seconds() const;
  bool spills() const;
};

struct Inspection {
  const Task* task = nullptr;
  std::vector<Knob> knobs;
  double grid_size = 0;
  std::optional<int64_t> members;  // of a task's own space, unless there are too many to count
  bool is_default = true;
  ConfigFacts chosen;
  std::string listing;               // of the chosen config
  std::vector<ConfigFacts> samples;  // distinct, so a small space may give fewer than were asked for

  bool has_problems() const;
};

// Throws InputError for options that do not suit the target or the task, and EnvironmentError for want of
// NVRTC.
Inspection inspect(const Task& task, const Target& target, const InspectOptions& options);

std::vector<std::string> broken_limits(const KernelFacts& kernel, const GpuLimits& gpu);

// In inspection_report.cpp.
std::string to_string(const Inspection& inspection);
Json to_json(const Inspection& inspection);

}  // namespace autotune
