#include "ops/window.h"

namespace autotune {
namespace {

Dim not_negative(const Dim& extent) { return extent.least() < 0 ? max(extent, Dim(0)) : extent; }

}  // namespace

Dim Slide::same_padding() const { return not_negative(span() - 1 - (size - 1) % stride); }

Dim Slide::output_size() const {
  // Where such pads are formulas, the algebra would not find this, and layers of one size would seem to
  // differ.
  if (!ceil_mode && !are_fixed({pad_begin, pad_end})) {
    const Dim smaller = same_padding() / 2, larger = ceil_div(same_padding(), Dim(2));
    if ((pad_begin == smaller && pad_end == larger) || (pad_begin == larger && pad_end == smaller))
      return ceil_div(size, Dim(stride));
  }
  if (!ceil_mode) return not_negative((padded_size() - span()) / stride + 1);
  const Dim last = ceil_div(padded_size() - span(), Dim(stride));
  const bool starts_in_input = pad_end.most() + stride <= span();  // whatever the size
  if (starts_in_input) return not_negative(last + 1);
  return not_negative(min(last + 1, max(last, ceil_div(pad_begin + size, Dim(stride)))));
}

Dim Slide::transposed_output_size() const {
  return not_negative((size - 1) * stride + span() - pad_begin - pad_end + output_pad);
}

Dims output_sizes(const Window& window) {
  Dims sizes;
  for (const Slide& slide : window) sizes.push_back(slide.output_size());
  return sizes;
}

std::vector<Axis> window_axes(char prefix, const Dims& extents) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < extents.size(); ++i) {
    const size_t later = extents.size() - 1 - i;
    axes.push_back({later < kMaxWindowRank ? std::string{prefix, "whd"[later]} : prefix + std::to_string(i),
                    extents[i]});
  }
  return axes;
}

std::string name_of(Layout layout, size_t rank) {
  const std::string letters = std::string("DHW").substr(kMaxWindowRank - rank);
  return layout == Layout::kChannelsFirst ? "NC" + letters : "N" + letters + "C";
}

}  // namespace autotune
