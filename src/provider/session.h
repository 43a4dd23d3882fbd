// Our side of one of ONNX Runtime's sessions: its options, its threads, and what it tells its user.
#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>

#include "api/host_guard.h"
#include "parts/host.h"
#include "parts/met_tasks.h"
#include "provider/settings.h"

namespace autotune::provider {

class Session final : public parts::Host {
 public:
  // Throws InputError for a bad option, a log that cannot be read, and a file in the workload's way.
  Session(const OrtSessionOptions* options, const OrtLogger* logger)
      : Session(settings_in(options), options, logger) {}

  std::unique_ptr<parts::Runner> open_fallback(const parts::Piece& piece) override;
  void warn(const std::string& sentence) override;
  void explain(const std::string& sentence) override;
  void note_loaded(const api::ModuleDescription& module) override;
  parts::MetTasks* met_tasks() override { return settings_.workload.empty() ? nullptr : &met_tasks_; }

  bool explains() const { return settings_.explains; }
  bool takes_bodies() const { return settings_.takes_bodies; }
  // Whether its user has given it an initializer of that name, which the graph does not show.
  bool replaces(const std::string& initializer) const;
  // The session's own, for the length of this call.
  autotune_threads threads_of(OrtKernelContext* context);
  void end_run();

 private:
  Session(Settings settings, const OrtSessionOptions* options, const OrtLogger* logger);

  void claim_workload() const;

  Settings settings_;
  Ort::SessionOptions options_;
  Ort::Logger logger_;
  parts::MetTasks met_tasks_;
  std::once_flag has_counted_;
  int threads_ = 1;

  api::ForkSafeMutex mutex_;  // guards the rest
  std::set<std::string> warnings_;
  bool has_used_logs_ = false;
  std::vector<std::string> why_untuned_;
};

}  // namespace autotune::provider
