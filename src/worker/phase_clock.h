// What the worker is doing and since when, in memory that it shares with its supervisor.
// So each call has its own deadline, and a death has a stage, at no cost in messages.
#pragma once

#include <atomic>
#include <cstdint>

#include "support/units.h"

namespace autotune {

// In the order in which a trial first reaches them.
enum class Phase : uint8_t { kStarting, kAllocating, kCompiling, kSetup, kCalling, kChecking };

class PhaseClock {
 public:
  // In this order, a reader never pairs a new phase with the start of the one before.
  void begin(Phase phase) {
    since_ = monotonic_now();
    phase_ = phase;
    has_strayed_ = false;
  }
  // The worker is dying of an access beside one of the plan's buffers, or of a write to an input.
  void note_stray_access() { has_strayed_ = true; }

  Phase phase() const { return phase_; }
  Seconds since() const { return since_; }
  bool has_strayed() const { return has_strayed_; }

 private:
  std::atomic<Phase> phase_ = Phase::kStarting;
  std::atomic<Seconds> since_ = 0;
  std::atomic<bool> has_strayed_ = false;
};

// A driver compiles when it pleases. While this lives the time counts as compiling; afterwards the phase
// that it broke into starts anew. The clock may be null.
class CompilingSpell {
 public:
  explicit CompilingSpell(PhaseClock* clock) : clock_(clock) {
    if (clock_ == nullptr) return;
    interrupted_ = clock_->phase();
    clock_->begin(Phase::kCompiling);
  }
  CompilingSpell(const CompilingSpell&) = delete;
  CompilingSpell& operator=(const CompilingSpell&) = delete;
  ~CompilingSpell() {
    if (clock_ != nullptr) clock_->begin(interrupted_);
  }

 private:
  PhaseClock* clock_;
  Phase interrupted_ = Phase::kStarting;
};

}  // namespace autotune
