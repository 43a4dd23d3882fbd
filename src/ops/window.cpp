#include "ops/window.h"

#include "support/arithmetic.h"

namespace autotune {

int64_t Slide::output_size() const {
  if (!ceil_mode) return floor_div(padded_size() - span(), stride) + 1;
  const int64_t last = ceil_div(padded_size() - span(), stride);
  return last * stride >= pad_begin + size ? last : last + 1;
}

int64_t Slide::transposed_output_size() const {
  return (size - 1) * stride + span() - pad_begin - pad_end + output_pad;
}

std::vector<int64_t> along(const Window& window, int64_t Slide::* member) {
  std::vector<int64_t> values;
  for (const Slide& slide : window) values.push_back(slide.*member);
  return values;
}

std::vector<int64_t> output_sizes(const Window& window) {
  std::vector<int64_t> sizes;
  for (const Slide& slide : window) sizes.push_back(slide.output_size());
  return sizes;
}

std::vector<Axis> window_axes(char prefix, const std::vector<int64_t>& extents) {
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
