// What the parts of one session share, and what they need of the program that runs the rest of the model.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/compiler.h"
#include "api/host_guard.h"
#include "api/instance.h"
#include "parts/claims.h"

namespace autotune::parts {

class MetTasks;

// Any threads may use it at once.
class Host {
 public:
  // Throws as Compiler does.
  Host(const api::CompilerOptions& options, Take take) : compiler_(options), take_(take) {}
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  // For a piece that we turn out unable to run. It keeps no pointer to the piece, but may to its constants.
  virtual std::unique_ptr<Runner> open_fallback(const Piece& piece) = 0;
  virtual void warn(const std::string& sentence) = 0;
  // For a user who has asked what is going on.
  virtual void explain(const std::string& sentence) = 0;
  virtual void note_loaded(const api::ModuleDescription& module) = 0;
  // Null unless the tasks are to be written down.
  virtual MetTasks* met_tasks() = 0;

  const api::Compiler& compiler() const { return compiler_; }
  Take take() const { return take_; }

  // In the memory of whichever call has ended last, which the CPU's caches may still hold.
  void run(const api::Module& module, const api::CallSizes& sizes, std::span<const ArrayView> inputs,
           const Call& call);

 private:
  api::Instance take_instance(int threads);

  api::Compiler compiler_;
  Take take_;
  api::ForkSafeMutex idle_mutex_;
  std::vector<api::Instance> idle_;
};

}  // namespace autotune::parts
