// What a user's kernel is given and what it must leave. The host keeps both, so they outlast any worker.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "measure/dissent.h"
#include "support/lru_cache.h"
#include "task/task.h"

namespace autotune {

// What decides whether an argument is right after a call.
enum class Oracle : uint8_t {
  kNone,             // it is no result
  kExpected,         // its own file or formula
  kNotation,         // the reference, in index notation
  kReferenceKernel,  // the reference, as a function
  kCheck,            // only the user's check
  kConfig,           // the output of the first config that ran
};

// For one config.
struct TestCase {
  KernelInputs inputs;
  Answers answers;  // still null where a reference kernel or a config has yet to run
};

// Its calls throw Uncheckable for a file or a formula that fails, and for results that cannot be compared.
class KernelData {
 public:
  KernelData(const Task& task, int threads, const Deadline& deadline);

  Oracle oracle_of(size_t argument) const { return oracles_[argument]; }
  // Whether the test has no answers yet from that oracle, and needs some.
  bool lacks(const TestCase& test, Oracle oracle) const;

  TestCase case_of(const Config& config, const Deadline& deadline);
  // Configs with the same shapes, but for scratch and sums, have the same inputs and answers.
  bool is_like_default(const TestCase& test) const;
  // Keeps the answers of a reference kernel for all such configs.
  void learn(const TestCase& test);

  // The config that Oracle::kConfig stands for.
  bool lacks_truth() const { return !truth_ && lacks(default_case_, Oracle::kConfig); }
  void set_truth(Config config, const TestCase& test);
  // "the default config", or another with its knobs.
  std::string name_of_truth() const;
  Dissent& dissent() { return dissent_; }

 private:
  struct Truth {
    Config config;
    Answers answers;
  };

  TestCase case_with(const std::vector<KernelArgument>& arguments) const;
  void follow_shapes_in_notation(const Config& config, TestCase& test, const Deadline& deadline) const;
  void require_comparable_neighbours() const;

  Json definition_;
  int threads_;
  std::shared_ptr<const UserKernel> kernel_;
  std::vector<Oracle> oracles_;
  TestCase default_case_;
  LruCache<std::string, TestCase> other_cases_;  // by their shapes
  std::optional<Truth> truth_;
  Dissent dissent_;
};

// "TILE=8, UNROLL=2", cut short if it is long.
std::string knobs_text(const Config& config);

}  // namespace autotune
