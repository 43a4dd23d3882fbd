#include "task/common_fields.h"

#include <fmt/format.h>

#include <algorithm>

#include "ops/limits.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr std::string_view kEach = "one number for each spatial axis";

// Where the size is one number, the layout or another list gives the rank; failing those, it is an image.
size_t read_rank(const Fields& fields) {
  const Json& size = fields.require("size");
  if (size.is_array()) {
    const size_t rank = size.as_array().size();
    if (rank < 1 || rank > kMaxWindowRank) {
      refuse_field("size", fmt::format("expected 1 to {} extents, found {}", kMaxWindowRank, rank),
                   "give the input's spatial extents only, without batch and channels");
    }
    return rank;
  }
  const auto is_rank = [](size_t rank) { return rank >= 1 && rank <= kMaxWindowRank; };
  const Json* layout = fields.find("layout");
  if (layout != nullptr && layout->is_string() && is_rank(layout->as_string().size() - 2)) {
    return layout->as_string().size() - 2;
  }
  for (const char* key : {"kernel", "stride", "dilation", "output_pad"}) {
    const Json* list = fields.find(key);
    if (list != nullptr && list->is_array() && is_rank(list->as_array().size()))
      return list->as_array().size();
  }
  return 2;
}

void check_slide(const Slide& slide, size_t axis) {
  if (slide.output_size().most() >= 1) return;
  refuse_field("kernel",
               fmt::format("it spans {} along axis {}, but the input has only {} with its padding",
                           slide.span(), axis, slide.padded_size().most()),
               "lower \"kernel\" or \"dilation\", or raise \"size\" or \"pad\"");
}

void check_transposed_slide(const Slide& slide, size_t axis) {
  if (slide.output_pad >= std::max(slide.stride, slide.dilation)) {
    refuse_field("output_pad",
                 fmt::format("{} along axis {} must be less than the stride ({}) or the dilation ({})",
                             slide.output_pad, axis, slide.stride, slide.dilation));
  }
  if (slide.transposed_output_size().most() < 1) {
    refuse_field(
        "pad",
        fmt::format("cutting {} and {} from axis {} leaves no output", slide.pad_begin, slide.pad_end, axis),
        "a transposed convolution's padding is taken off its output: lower it");
  }
}

}  // namespace

DType read_dtype_among(Fields& fields, std::string_view key, const std::vector<DType>& types, DType fallback,
                       std::string_view why) {
  std::vector<std::string> names;
  for (const DType dtype : types) names.emplace_back(name_of(dtype));
  const std::string choices = "the choices are " + joined(names, ", ");
  if (const Json* given = fields.find(key); !why.empty() && given != nullptr && given->is_string()) {
    const std::optional<DType> dtype = dtype_named(lower_case(given->as_string()));
    if (dtype && std::ranges::count(types, *dtype) == 0)
      refuse_field(key, fmt::format("it is {}, but {}", name_of(*dtype), why), choices);
  }
  try {
    return types[fields.choice(key, names, std::ranges::find(types, fallback) - types.begin())];
  } catch (const InputError& error) {
    // The nearest spelling would mislead: to int4, it is int8.
    throw InputError(error.what(), choices);
  }
}

DType read_dtype(Fields& fields, bool takes_bytes) {
  std::vector<DType> types = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  if (takes_bytes) types.insert(types.end(), {DType::kUInt8, DType::kInt8});
  return read_dtype_among(fields, "dtype", types, DType::kFloat32,
                          takes_bytes ? "this operator takes no such elements"
                                      : "this operator works only on floats of 16 or 32 bits");
}

Dims read_size(Fields& fields) { return read_extents(fields, "size", read_rank(fields), kEach, 1); }

Window read_window(Fields& fields, WindowUse use) {
  const bool transposed = use == WindowUse::kTransposed;
  const auto size = read_size(fields);
  const size_t rank = size.size();
  const auto kernel = fields.integers("kernel", rank, kEach, 1);
  const auto stride = fields.integers("stride", rank, kEach, 1, 1);
  const auto dilation = fields.integers("dilation", rank, kEach, 1, 1);
  const auto pad = read_extents(fields, "pad", 2 * rank, "all the begins and then all the ends", 0, 0);
  const auto output_pad =
      transposed ? fields.integers("output_pad", rank, kEach, 0, 0) : std::vector<int64_t>(rank);
  const bool ceil_mode = use == WindowUse::kPool && fields.flag("ceil_mode");
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    window.push_back(
        {size[i], kernel[i], stride[i], dilation[i], pad[i], pad[rank + i], output_pad[i], ceil_mode});
    (transposed ? check_transposed_slide : check_slide)(window.back(), i);
  }
  return window;
}

Layout read_layout(Fields& fields, size_t rank) {
  const std::vector<std::string> names = {name_of(Layout::kChannelsLast, rank),
                                          name_of(Layout::kChannelsFirst, rank)};
  try {
    return static_cast<Layout>(fields.choice("layout", names, 0));
  } catch (const InputError& error) {
    // The nearest spelling would mislead: the usual mistake is a layout of another rank.
    throw InputError(error.what(),
                     fmt::format("the layouts of a {}-D \"size\" are {}", rank, joined(names, " and ")));
  }
}

double product(const Dims& extents) {
  double result = 1;
  for (const Dim& extent : extents) result *= static_cast<double>(extent.most());
  return result;
}

Dims reach_of(const Window& window, const Dim& batch, const Dim& channels) {
  Dims reach = {batch, channels};
  for (const Slide& slide : window) {
    reach.push_back(std::max({slide.padded_size().most(), slide.span(), slide.stride, slide.dilation}));
  }
  return reach;
}

void refuse_overflow(const Fields& fields, const std::vector<Dims>& shapes, const Dims& loops) {
  const auto refuse = [&](const std::string& cause) {
    refuse_field(largest_field(fields.definition()), cause, "make the task smaller");
  };
  for (const Dims& shape : shapes) {
    if (product(shape) > kMaxElements)
      refuse(fmt::format("{} elements are too large for any memory", shape_text(shape)));
  }
  if (product(loops) > kMaxIterations)
    refuse(fmt::format("{:.3g} operations are too many to count", product(loops)));
}

std::string shape_text(const std::vector<int64_t>& shape) { return fmt::format("{}", fmt::join(shape, "x")); }

std::string shape_text(const Dims& shape) {
  std::vector<std::string> extents;
  for (const Dim& extent : shape) {
    extents.push_back(extent.is_fixed() ? std::to_string(extent.fixed())
                                        : fmt::format("{}..{}", extent.least(), extent.most()));
  }
  return joined(extents, "x");
}

std::string unless_ones(std::string_view word, const std::vector<int64_t>& values) {
  return std::ranges::max(values) == 1 ? "" : fmt::format(" {} {}", word, shape_text(values));
}

std::string steps_text(const Window& window) {
  return unless_ones("stride", along(window, &Slide::stride)) +
         unless_ones("dilation", along(window, &Slide::dilation));
}

std::string dtype_text(DType dtype) {
  return dtype == DType::kFloat32 ? "" : fmt::format(" {}", name_of(dtype));
}

}  // namespace autotune
