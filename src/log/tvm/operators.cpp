#include "log/tvm/operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "support/error.h"
#include "support/text.h"

namespace autotune::tvm {
namespace {

using Dims = std::vector<int64_t>;
using Arguments = Json::Array;

constexpr int64_t kLargestExtent = int64_t{1} << 31;
constexpr size_t kLongestSummary = 100;
constexpr const char* kPacked = "its layout is packed or unusual";

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw InputError(otherwise);
}

const Json& at(const Arguments& arguments, size_t position) {
  require(position < arguments.size(), "it has too few arguments");
  return arguments[position];
}

Dims dims_of(std::span<const Json> values, int64_t least) {
  Dims dims;
  for (const Json& value : values) {
    dims.push_back(value.as_int());
    require(dims.back() >= least && dims.back() <= kLargestExtent, "a size is out of range");
  }
  return dims;
}

struct TensorArgument {
  Dims dims;
  std::string dtype;

  double size() const {
    double size = 1;
    for (const int64_t extent : dims) size *= static_cast<double>(extent);
    return size;
  }
  std::string text() const { return fmt::format("{}", fmt::join(dims, "x")); }
};

TensorArgument tensor_of(const Json& json) {
  const Json::Array& parts = json.as_array();
  require(!parts.empty(), "a tensor is malformed");
  if (!parts.front().is_string())
    return {dims_of(std::span(parts).first(parts.size() - 1), 1), parts.back().as_string()};
  require(parts.size() == 3, "a tensor is malformed");
  return {dims_of(parts[1].as_array(), 1), parts[2].as_string()};
}

// An integer task's weights are signed, unless it says otherwise.
Json with_weight_type(Json task, const TensorArgument& weights) {
  const bool is_of_bytes = task.at("dtype").as_string().ends_with("int8");
  return is_of_bytes && weights.dtype != "int8" ? task.set("weight_dtype", weights.dtype) : task;
}

Dims per_axis(const Json& json, size_t axes, int64_t least) {
  Dims values = json.is_array() ? dims_of(json.as_array(), least) : dims_of({&json, 1}, least);
  if (values.size() == 1) values.resize(axes, values.front());
  return values;
}

// All the begins, then all the ends.
Dims pads_of(const Json& json, const Dims& kernel) {
  const size_t axes = kernel.size();
  Dims pads(2 * axes);
  if (json.is_string()) {
    for (size_t i = 0; i < axes && json.as_string() == "SAME"; ++i) {
      pads[i] = kernel[i] / 2;
      pads[axes + i] = kernel[i] - 1 - pads[i];
    }
    return pads;
  }
  const Dims given = per_axis(json, axes, 0);
  require(given.size() == axes || given.size() == 2 * axes, "its padding does not fit its rank");
  for (size_t i = 0; i < pads.size(); ++i) pads[i] = given[i % given.size()];
  return pads;
}

bool is_channels_last(const std::string& name, const Arguments& arguments) {
  const auto says_so = [](const Json& each) { return each.is_string() && each.as_string() == "NHWC"; };
  return has(name, "_nhwc") || has(name, "_nwc") || has(name, "_ndhwc") ||
         std::ranges::any_of(arguments, says_so);
}

// What a summary calls a template. One that says no more than its operator and a plain layout goes by the
// operator.
std::string template_label(const std::string& template_name, const std::string& op) {
  const std::string bare = template_name.substr(0, template_name.find('.'));
  for (const char* layout : {"", "_nchw", "_nhwc", "_ncw", "_nwc", "_ncdhw", "_ndhwc"}) {
    if (bare == op + layout || bare == "group_" + op + layout) return op;
  }
  return bare.ends_with("conv2d_no_batching") ? op : bare;
}

// The extent that is left of a packed tensor, once the others are known.
int64_t rest_of(const TensorArgument& tensor, double known) {
  const double extent = tensor.size() / known;
  require(extent >= 1 && extent <= kLargestExtent && extent == std::floor(extent), kPacked);
  return static_cast<int64_t>(extent);
}

// Gives a 2-D convolution's packed or transformed tensors the shapes that they had in the model. False if
// they have those.
bool unpack(const std::string& name, bool channels_last, TensorArgument& x, TensorArgument& w) {
  const bool is_transformed = has(name, "without_weight_transform");
  if ((x.dims.size() == 4 && w.dims.size() == 4 && !is_transformed) || has(name, "transpose")) return false;
  if (x.dims.size() == 5 && !channels_last) x.dims = {x.dims[0], x.dims[1] * x.dims[4], x.dims[2], x.dims[3]};
  require(x.dims.size() == 4 && w.dims.size() >= 4 && !has(name, "group"), kPacked);
  const int64_t channels = channels_last ? x.dims[3] : x.dims[1];
  require(channels <= kLargestExtent, "a size is out of range");
  // Winograd's tiles come first, and nearly always stand for 3 x 3 taps.
  const size_t first = is_transformed ? 0 : 2;
  const int64_t other =
      rest_of(w, static_cast<double>(channels) * static_cast<double>(w.dims[first] * w.dims[first + 1]));
  const Dims taps = is_transformed ? Dims{3, 3} : Dims{w.dims[2], w.dims[3]};
  w.dims = channels_last            ? Dims{taps[0], taps[1], channels, other}
           : has(name, "depthwise") ? Dims{channels, other, taps[0], taps[1]}
                                    : Dims{other, channels, taps[0], taps[1]};
  return true;
}

Json convolution(const std::string& name, const Arguments& arguments, OperatorInfo& known) {
  TensorArgument x = tensor_of(at(arguments, 0));
  TensorArgument w = tensor_of(at(arguments, 1));
  const size_t axes = has(name, "conv1d") ? 1 : has(name, "conv3d") ? 3 : 2;
  const bool depthwise = has(name, "depthwise");
  const bool transposed = has(name, "transpose");
  const Dims stride = per_axis(at(arguments, 2), axes, 1);
  const std::string op =
      fmt::format("{}conv{}d{}", depthwise ? "depthwise_" : "", axes, transposed ? "_transpose" : "");
  known.summary = fmt::format("{} {} * {}", template_label(known.template_name, op), x.text(), w.text());
  require(stride.size() == axes, "its strides do not fit its rank");
  const bool even = stride == Dims(axes, stride[0]);
  if (!even || stride[0] > 1)
    known.summary += fmt::format(" /{}", fmt::join(std::span(stride).first(even ? 1 : axes), "x"));
  const bool last = is_channels_last(name, arguments);
  if (axes == 2 && unpack(name, last, x, w)) known.obstacle = kPacked;
  require(x.dims.size() == axes + 2 && w.dims.size() == axes + 2 && !has(name, "_hw"), kPacked);

  const auto spatial = [&](const TensorArgument& tensor, ptrdiff_t first) {
    return Dims(tensor.dims.begin() + first, tensor.dims.begin() + first + static_cast<ptrdiff_t>(axes));
  };
  const Dims size = spatial(x, last ? 1 : 2);
  const Dims kernel = spatial(w, last ? 0 : 2);
  const Dims pad = pads_of(at(arguments, 3), kernel);
  const int64_t channels = last ? x.dims.back() : x.dims[1];
  // The weights' two channel axes: outputs and inputs of a group, unless it is depthwise or transposed.
  const int64_t major = last ? w.dims.back() : w.dims[0];
  const int64_t minor = last ? w.dims[axes] : w.dims[1];
  const Json& fifth = at(arguments, 4);
  const Dims dilation =
      !transposed && (fifth.is_array() || fifth.is_int()) ? per_axis(fifth, axes, 1) : Dims(axes, 1);
  const Dims output_pad =
      transposed && arguments.size() > 5 ? per_axis(arguments[5], axes, 0) : Dims(axes, 0);
  require(dilation.size() == axes && output_pad.size() == axes, "its arguments do not fit its rank");
  require(depthwise || transposed || channels % minor == 0, "its channels disagree");
  const int64_t groups = depthwise              ? channels
                         : !transposed          ? channels / minor
                         : arguments.size() > 6 ? dims_of({&arguments[6], 1}, 1).front()
                                                : 1;

  known.flops = 2 * static_cast<double>(x.dims[0]) * w.size();
  for (size_t i = 0; i < axes; ++i) {
    const int64_t span = dilation[i] * (kernel[i] - 1) + 1;
    const int64_t positions =
        transposed ? size[i] : (size[i] + pad[i] + pad[axes + i] - span) / stride[i] + 1;
    known.flops *= static_cast<double>(std::max<int64_t>(positions, 0));
  }
  constexpr std::string_view kAxes[] = {"W", "HW", "DHW"};
  Json task = Json::object(
      {{"op", transposed ? "conv_transpose" : "conv"},
       {"dtype", x.dtype},
       {"batch", x.dims[0]},
       {"in_channels", channels},
       {"out_channels", depthwise    ? major * minor
                        : transposed ? minor * groups
                                     : major},
       {"size", size},
       {"kernel", kernel},
       {"stride", stride},
       {"pad", pad},
       {"dilation", dilation},
       {"groups", groups},
       {"layout", last ? fmt::format("N{}C", kAxes[axes - 1]) : fmt::format("NC{}", kAxes[axes - 1])}});
  return with_weight_type(transposed ? task.set("output_pad", output_pad) : task, w);
}

// The tutorial's template takes N, H, W, outputs, inputs, KH, KW, strides and padding.
Arguments from_tutorial(const Arguments& a) {
  require(a.size() == 9, "it is a template of the user's own");
  return {Json::array({a[0], a[4], a[1], a[2], "float32"}), Json::array({a[3], a[4], a[5], a[6], "float32"}),
          a[7], a[8], 1};
}

Json product(const std::string& name, const Arguments& arguments, OperatorInfo& known) {
  const TensorArgument a = tensor_of(at(arguments, 0));
  TensorArgument b = tensor_of(at(arguments, 1));
  const bool batched = name.starts_with("batch_matmul");
  const bool dense = name.starts_with("dense");
  const char* op = batched ? "batch_matmul" : dense ? "dense" : "matmul";
  known.summary = fmt::format("{} {} * {}", template_label(known.template_name, op), a.text(), b.text());
  if (dense && b.dims.size() == 3) {
    b.dims = {rest_of(b, static_cast<double>(b.dims[1])), b.dims[1]};
    known.obstacle = kPacked;
  }
  const size_t rank = batched ? 3 : 2;
  require(a.dims.size() == rank && b.dims.size() == rank, kPacked);
  const auto flag = [&](size_t i, bool usual) {
    return i < arguments.size() && arguments[i].is_bool() ? arguments[i].as_bool() : usual;
  };
  const bool transpose_a = flag(4, false);
  const bool transpose_b = flag(5, batched || dense);
  const int64_t m = a.dims[rank - (transpose_a ? 1 : 2)];
  const int64_t k = a.dims[rank - (transpose_a ? 2 : 1)];
  const int64_t n = b.dims[rank - (transpose_b ? 2 : 1)];
  require(k == b.dims[rank - (transpose_b ? 1 : 2)], "its operands disagree");
  const int64_t batch = batched ? std::max(a.dims[0], b.dims[0]) : 1;
  known.flops = 2 * static_cast<double>(batch * m) * static_cast<double>(n * k);
  Json task = Json::object({{"op", "matmul"},
                            {"dtype", a.dtype},
                            {"m", m},
                            {"n", n},
                            {"k", k},
                            {"transpose_a", transpose_a},
                            {"transpose_b", transpose_b},
                            {"constant_b", dense}});
  return with_weight_type(
      batched ? task.set("batch_a", Dims{a.dims[0]}).set("batch_b", Dims{b.dims[0]}) : task, b);
}

// It is the last argument that names a type, or else that of the input.
std::string output_dtype(const Arguments& arguments, const Json& spelling) {
  std::string dtype = spelling.at("dtype").as_string();
  for (const Json& each : arguments) {
    if (each.is_string() && (has(each.as_string(), "float") || has(each.as_string(), "int")))
      dtype = each.as_string();
  }
  return dtype;
}

}  // namespace

OperatorInfo recognise(const std::string& name, const Json::Array& arguments) {
  OperatorInfo known{.summary = (name + " " + Json(arguments).dump()).substr(0, kLongestSummary),
                     .template_name = name};
  const std::string op = lower_case(name);
  const auto starts = [&](std::string_view prefix) { return op.starts_with(prefix); };
  try {
    const bool takes_tensors = at(arguments, 0).is_array();
    if (op.ends_with("conv2d_no_batching")) {
      known.spelling = convolution("conv2d", from_tutorial(arguments), known);
    } else if (takes_tensors && (starts("conv") || starts("depthwise_conv") || starts("group_conv"))) {
      known.spelling = convolution(op, arguments, known);
    } else {
      require(takes_tensors && (starts("dense") || starts("matmul") || starts("batch_matmul")),
              "it is a template of the user's own");
      known.spelling = product(op, arguments, known);
    }
    known.operation = known.spelling.dump() + output_dtype(arguments, known.spelling);
    if (!known.obstacle.empty()) known.spelling = Json();
  } catch (const InputError& error) {
    known.obstacle = error.what();
  }
  return known;
}

}  // namespace autotune::tvm
