// Whether consecutive steps can be computed together, one band of rows at a time.
//
// The last step's leading axes are the *outer* ones, and its next is that of the rows. Going back from there,
// each step makes the rows that its readers in the run need, with a halo if they have a window. What no other
// step touches is a *passing* array, of which only a band ever exists. Nothing here knows an operator: the
// rows follow from the offsets.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "model/steps.h"

namespace autotune::model {

// The steps from `first` up to `end`.
struct StepRun {
  size_t first = 0;
  size_t end = 0;

  size_t size() const { return end - first; }
  bool overlaps(const StepRun& other) const { return first < other.end && other.first < end; }
  bool holds(const StepRun& other) const { return first <= other.first && other.end <= end; }
};

// The steps between which each array is in use.
class ArrayLives {
 public:
  explicit ArrayLives(const Model& model);

  bool passes_within(ArrayId array, const StepRun& run) const { return run.holds(lives_[array]); }

 private:
  std::vector<StepRun> lives_;
};

// For the last step's rows from `first` up to `end`, those from `scale * first - before` up to
// `scale * end + after`, as far as there are any.
struct Reach {
  int64_t scale = 1;
  int64_t before = 0;
  int64_t after = 0;

  bool has_halo() const { return before != 0 || after != 0; }
  int64_t rows_for(int64_t rows) const { return scale * rows + before + after; }
};

// The indices that a dimension is read at, for each place along the rows' axis.
struct RowWindow {
  int64_t stride = 1;
  Range taps;
};

struct BandedStep {
  std::vector<Axis> outer;
  Axis axis;
  bool spans_outer = false;  // `axis` counts the outer points too, and `outer` is empty
  Dim rows;                  // at each outer point
  Dim pitch;                 // of those in the output's array
  Reach reach;
  // By tensor and dimension: those that follow the axis. Flat tensors have none.
  std::map<std::pair<TensorId, size_t>, RowWindow> windows;
};

struct PassingArray {
  size_t writer = 0;           // any, within the run
  bool may_be_padded = false;  // every step takes its rows one by one
};

struct BandCut {
  StepRun run;
  Dim outer_points;
  std::vector<BandedStep> steps;
  std::map<ArrayId, PassingArray> passing;

  const Dim& rows() const { return steps.back().rows; }
  bool has_halo() const;
};

// `depth` is the number of outer axes. Nothing if the steps cannot be cut so, or have nothing in common.
std::optional<BandCut> cut_into_bands(const Model& model, const ArrayLives& lives, StepRun run, size_t depth);

// It is its whole array, and is read by one index.
bool is_flat(const Step& step, TensorId tensor);

}  // namespace autotune::model
