// A window that slides over an image of 1 to 3 dimensions, and the two layouts of such an image.
#pragma once

#include <string>
#include <vector>

#include "ir/compute.h"

namespace autotune {

inline constexpr size_t kMaxWindowRank = 3;

// The window along one dimension.
struct Slide {
  Dim size = 1;  // of the input
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_begin = 0;
  Dim pad_end = 0;
  int64_t output_pad = 0;  // of a transposed window only
  bool ceil_mode = false;  // a last window may hang over the end, unless it would start past the input

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  Dim padded_size() const { return pad_begin + size + pad_end; }
  // Of both ends together, so that the output has one place for each stride of the input.
  Dim same_padding() const;
  // These are 0 where the window does not fit.
  Dim output_size() const;
  Dim transposed_output_size() const;
};

using Window = std::vector<Slide>;

// One member of each slide, such as `along(window, &Slide::kernel)`.
template <typename T>
std::vector<T> along(const Window& window, T Slide::* member) {
  std::vector<T> values;
  for (const Slide& slide : window) values.push_back(slide.*member);
  return values;
}

Dims output_sizes(const Window& window);

// One axis for each extent, named by `prefix` and the last letters of "dhw". Any before those are numbered.
std::vector<Axis> window_axes(char prefix, const Dims& extents);

enum class Layout : uint8_t { kChannelsLast, kChannelsFirst };

// "NHWC", "NCW"...
std::string name_of(Layout layout, size_t rank);

// The parts of an image's shape, index or axes, in memory order.
template <typename T>
std::vector<T> in_layout(Layout layout, const T& batch, const std::vector<T>& channels,
                         std::vector<T> parts) {
  parts.insert(layout == Layout::kChannelsFirst ? parts.begin() : parts.end(), channels.begin(),
               channels.end());
  parts.insert(parts.begin(), batch);
  return parts;
}

struct Image {
  Dim batch = 1;
  Dim channels = 1;
  Dims size;
  Layout layout = Layout::kChannelsLast;

  Dims shape() const { return in_layout(layout, batch, {channels}, size); }
  Dim pixels() const { return product_of(size); }
};

}  // namespace autotune
