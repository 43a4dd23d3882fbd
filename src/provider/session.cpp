#include "provider/session.h"

#include <fmt/core.h>

#include <chrono>
#include <filesystem>
#include <thread>

#include "api/host_guard.h"
#include "provider/fallback.h"
#include "support/console.h"
#include "support/text.h"
#include "target/host.h"
#include "workload/written_workloads.h"

namespace autotune::provider {
namespace {

void run_on_session(void* context, int count, void (*body)(void* job, int i), void* job) {
  struct Job {
    void (*body)(void*, int);
    void* job;
  } erased{body, job};
  const auto run_one = [](void* own, size_t i) {
    const Job& job = *static_cast<Job*>(own);
    job.body(job.job, static_cast<int>(i));
  };
  const Ort::Status status(Ort::GetApi().KernelContext_ParallelFor(static_cast<OrtKernelContext*>(context),
                                                                   run_one, count, 0, &erased));
}

// A plug-in cannot ask. Each task lingers, so that every thread of the session gets one.
int count_threads(OrtKernelContext* context) {
  struct Census {
    std::mutex mutex;
    std::set<std::thread::id> threads;
    std::chrono::steady_clock::time_point end =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
  } census;
  const auto attend = [](void* own, int) {
    Census& census = *static_cast<Census*>(own);
    std::this_thread::sleep_until(census.end);
    const std::scoped_lock lock(census.mutex);
    census.threads.insert(std::this_thread::get_id());
  };
  run_on_session(context, usable_threads(), attend, &census);
  return std::max(static_cast<int>(census.threads.size()), 1);
}

}  // namespace

Session::Session(Settings settings, const OrtSessionOptions* options, const OrtLogger* logger)
    : Host(settings.compiler, settings.take),
      settings_(std::move(settings)),
      options_(Ort::ConstSessionOptions(options).Clone()),
      logger_(logger) {
  if (!settings_.workload.empty()) claim_workload();
  for (const std::string& warning : compiler().warnings()) warn(warning);
}

// A plug-in cannot ask, but options refuse a second initializer of one name.
bool Session::replaces(const std::string& initializer) const {
  float element = 0;
  const Ort::Value probe = Ort::Value::CreateTensor(
      Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), &element, 1, nullptr, 0);
  return !Ort::Status(Ort::GetApi().AddInitializer(options_.Clone(), initializer.c_str(), probe)).IsOK();
}

void Session::claim_workload() const {
  try {
    Outputs(false).claim(settings_.workload, kWorkloadFile);
  } catch (const InputError& error) {
    throw InputError(error.what(), "give the option \"workload\" another path");
  }
}

std::unique_ptr<parts::Runner> Session::open_fallback(const parts::Piece& piece) {
  return open_private_session(piece, compiler().threads());
}

void Session::warn(const std::string& sentence) {
  const std::scoped_lock lock(mutex_);
  if (warnings_.insert(sentence).second)
    logger_.LogMessage(ORT_LOGGING_LEVEL_WARNING, "autotune", 0, "provider", sentence.c_str());
}

void Session::explain(const std::string& sentence) {
  if (settings_.explains) print_note("autotune: " + sentence + "\n");
}

void Session::note_loaded(const api::ModuleDescription& module) {
  const std::scoped_lock lock(mutex_);
  has_used_logs_ |= module.tuned > 0;
  if (why_untuned_.empty()) why_untuned_ = module.warnings;
}

autotune_threads Session::threads_of(OrtKernelContext* context) {
  std::call_once(has_counted_, [&] {
    const api::HostGuard guard;
    threads_ = settings_.compiler.threads != 0 ? compiler().threads() : count_threads(context);
    if (threads_ <= compiler().threads()) return;
    warn(fmt::format("the session has {0} threads, and the code is made for {1}; give the option threads={0}",
                     threads_, compiler().threads()));
  });
  return {threads_, run_on_session, context};
}

void Session::end_run() {
  std::unique_lock lock(mutex_);
  // Some part or other is always untuned, which is no cause for alarm.
  const std::vector<std::string> untuned =
      has_used_logs_ ? std::vector<std::string>() : std::move(why_untuned_);
  lock.unlock();
  for (const std::string& warning : untuned) warn(warning);
  if (settings_.workload.empty()) return;
  try {
    met_tasks_.write_if_changed([&](Workload workload) {
      workload.name = std::filesystem::path(settings_.workload).stem();
      workload.description = "The tasks of a session of ONNX Runtime";
      claim_workload();
      replace_file(settings_.workload, sealed_text(std::move(workload)));
    });
  } catch (const Error& error) {
    warn(fmt::format("the workload was not written: {}", printable(error.what())));
  }
}

}  // namespace autotune::provider
