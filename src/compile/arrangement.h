// Which of a model's steps run alone, and which are fused into one kernel.
//
// A log may hold choices that were timed in place: a config for a step, or a `Fusion` for a run of steps.
// Their keys follow from what the steps calculate, so equal layers share one choice.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/tuning.h"
#include "model/band_cut.h"

namespace autotune::model {

// Longer runs take too long to compile.
inline constexpr size_t kMostFusedSteps = 8;

struct Fusion {
  size_t outer_axes = 0;
  int64_t rows = 0;  // of a band, or of a GPU's block; 0 leaves the steps apart
  // By step. Without one a step takes its task's winner, and with an empty one the band's own default.
  std::vector<Config> configs;
};

Config to_config(const Fusion& fusion);
// What is no Fusion leaves the steps apart.
Fusion fusion_of(const Config& config);

// What one launch, or one step's few, calculate.
struct Unit {
  StepRun run;
  std::string key;
  std::optional<Fusion> fusion;
};

class Arranger {
 public:
  explicit Arranger(const Model& model);

  const ArrayLives& lives() const { return lives_; }
  // A step's choice was made against its task's winner, so another winner gives it another key.
  std::string key_of(const StepRun& run, const Tuning& tuning) const;
  // All the steps, in order.
  std::vector<Unit> arrange(const Tuning& tuning) const;
  // Nothing unless a GPU can run these steps as one kernel.
  std::optional<Fusion> attention_fusion(const StepRun& run, const Target& device) const;

 private:
  std::optional<Fusion> default_fusion(const StepRun& run, const Target& device) const;
  bool can_fuse(const StepRun& run, const Fusion& fusion, const Target& device) const;

  const Model& model_;
  ArrayLives lives_;
  std::vector<uint64_t> signatures_;  // by step
};

// The most rows whose passing arrays take no more than these bytes, cut so that the threads share them
// evenly.
int64_t rows_that_fit(const Model& model, const BandCut& cut, double bytes, int threads);

// The run as one step with no stages. Its tensors are the arrays that do not pass within it, each flat.
Step joined_step(const Model& model, const ArrayLives& lives, const StepRun& run);

}  // namespace autotune::model
