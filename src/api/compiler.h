// Makes modules for one device with the winners of some logs, and keeps them in the cache.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/cache.h"
#include "api/module.h"
#include "report/logs.h"
#include "target/presets.h"

namespace autotune::api {

struct CompilerOptions {
  std::vector<std::string> logs;
  std::string target;  // as --target; empty for the CPU
  int threads = 0;     // that will run the code; 0 for as many as the logs were tuned for
  std::string math;    // as --math
  bool exact = false;
  std::string cache;  // as Cache takes it
};

// Any threads may use it at once.
class Compiler {
 public:
  // It reads the logs now. Throws InputError and EnvironmentError.
  explicit Compiler(const CompilerOptions& options);

  const Target& device() const { return device_; }
  int threads() const { return threads_; }
  const Logs& logs() const { return logs_; }
  // Of the logs and the cache.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // A `subject` is any text that tells the model, its weights and its sizes from all others. Null if the
  // cache lacks it.
  std::shared_ptr<const Module> cached(const std::string& subject) const;
  // The same in two steps.
  std::optional<Cache::Entry> entry_of(const std::string& subject) const {
    return cache_.find(key_of(subject));
  }
  std::shared_ptr<const Module> load(const Cache::Entry& entry) const;
  // Given `usual` sizes, a task may take the records of a similar one, and the upper ends need not fit in
  // memory. Throws as `compile_model` does.
  std::shared_ptr<const Module> compile(const std::string& subject, model::Model model,
                                        const std::optional<SizeValues>& usual = {}) const;

  // A few bytes for a later process to find, if the cache keeps them.
  void remember(const std::string& subject, std::string_view bytes) const;
  std::optional<std::string> recall(const std::string& subject) const;

 private:
  std::string read_logs_for(const CompilerOptions& options);
  void choose_cpu(int threads);
  std::string key_of(const std::string& subject) const;

  TargetChoice choice_;
  Math math_;
  Rounding rounding_;
  Cache cache_;
  Logs logs_;
  std::vector<Json> logged_tasks_;
  Target device_;
  int threads_ = 1;
  std::string setting_;  // a digest of all that decides the code, besides a subject
  std::vector<std::string> warnings_;
};

}  // namespace autotune::api
