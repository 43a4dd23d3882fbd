// Other ways for an array to lie in memory than the dense one that the lowering gave it. Kernels take any
// strides, so only placements and offsets change.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "model/steps.h"

namespace autotune::model {

enum class ArrayLayout : uint8_t {
  kDense,
  kPadded,    // each pixel or row starts on a cache line, and keeps clear of its neighbours' sets
  kPlanar,    // channel by channel
  kUncopied,  // within the array that a transposing copy makes it from, or makes of it; the copy goes
};
inline constexpr std::array<std::string_view, 4> kArrayLayoutNames = {"dense", "padded", "planar",
                                                                      "uncopied"};

// The layouts that one model's arrays may have.
class LayoutOptions {
 public:
  explicit LayoutOptions(const Model& model);

  // The steps that touch the array, in order.
  const std::vector<size_t>& users_of(ArrayId array) const { return users_[array]; }
  // Whether it would differ from the dense one, and leave every index free of divisions.
  bool allows(ArrayId array, ArrayLayout layout) const { return edit_for(array, layout).has_value(); }

 private:
  friend class LayoutEditor;

  struct Edit {
    ArrayId array = kNoArray;  // where the elements go
    Dim elements;              // of that
    std::optional<size_t> copy;
    std::map<size_t, Step> steps;
  };
  struct Digit;

  std::optional<Edit> edit_for(ArrayId array, ArrayLayout layout) const;
  std::optional<Edit> without_copy(ArrayId array, size_t copy) const;
  std::optional<Edit> with_users_moved(ArrayId array, const std::vector<Digit>& digits, const Dim& origin,
                                       Edit edit) const;
  bool is_movable(ArrayId array) const;
  std::optional<int64_t> width_of(ArrayId array) const;
  bool writes(size_t step, ArrayId array) const;

  const Model& model_;
  std::vector<std::vector<size_t>> users_;  // by array
};

class LayoutEditor {
 public:
  explicit LayoutEditor(Model& model) : model_(model), options_(model), is_dropped_(model.steps.size()) {}

  // Returns whether that is allowed after the changes so far. If not, it does nothing.
  bool change(ArrayId array, ArrayLayout layout);
  // Drops the copies that are no longer needed. Returns, for each step that is left, its number before.
  std::vector<size_t> finish() &&;

 private:
  Model& model_;
  LayoutOptions options_;
  std::vector<bool> is_dropped_;  // by step
};

}  // namespace autotune::model
