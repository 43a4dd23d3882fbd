// Operators that sample an image at a grid of places which comes from data.

#include "onnx/open_extents.h"
#include "onnx/operators.h"
#include "onnx/taps.h"
#include "onnx/window.h"

namespace autotune::graph {
namespace {

// With fewer, vectors run along the places, and gather their pixels.
constexpr int64_t kChannelsForVectors = 8;
// From this far outside an image, no tap reaches it.
constexpr double kBeyondAllTaps = 4;
// A grid coordinate this large is first moved nearer, or the rows of its taps might not be exact.
constexpr double kFarReflection = 64;

// An infinity would make the weights NaN. A NaN stays one.
Expr within_reach(const Expr& coordinate, const Dim& extent) {
  return min(max(coordinate, -kBeyondAllTaps), cast(extent, coordinate->dtype()) + kBeyondAllTaps);
}

// Keys's cubic convolution, with a = -0.75.
Tap cubic_tap(const Expr& coordinate, const Expr& tap) {
  const Expr row = call(Function::kFloor, coordinate) + cast(tap - 1, coordinate->dtype());
  const Expr d = call(Function::kAbs, coordinate - row);
  return {row,
          select(less(d, 1.0), (d * 1.25 - 2.25) * d * d + 1.0, (((d - 5.0) * d + 8.0) * d - 4.0) * -0.75)};
}

// How a GridSample reads along one axis.
struct GridAxis {
  std::string mode;
  std::string padding;
  bool aligns_corners = false;
  Dim extent = 1;

  int64_t taps() const { return mode == "nearest" ? 1 : mode == "linear" ? 2 : 4; }

  Tap tap_at(Expr normalized, const Expr& index) const {
    const Expr last = cast(extent - 1, normalized->dtype());
    // The image reaches this far beyond the centres of its outer pixels.
    const double margin = aligns_corners ? 0 : 0.5;
    const Dim width = aligns_corners ? extent - 1 : extent;
    const Expr period = cast(2 * width, last->dtype());
    const bool reflects = padding == "reflection" && width != 0;
    if (reflects) {
      // The reflections repeat after twice the image's width, which is 2.
      normalized = select(less(call(Function::kAbs, normalized), kFarReflection), normalized,
                          normalized - call(Function::kFloor, normalized / 4.0) * 4.0);
    }
    Expr place = (normalized + 1.0) * cast(width, last->dtype()) / 2.0 - margin;
    if (padding == "border")
      place = select(less(place, -margin), 0.0, select(less(last + margin, place), last, place));
    if (!reflects) place = within_reach(place, extent);

    Tap tap = mode == "nearest"  ? Tap{rounded(place), constant(1, place->dtype())}
              : mode == "linear" ? linear_tap(place, index)
                                 : cubic_tap(place, index);
    if (reflects) {
      const Expr row = tap.row - call(Function::kFloor, tap.row / max(period, 1.0)) * period;
      tap.row = min(row, (period - 2 * margin) - row);
    }
    if (padding != "zeros") tap.row = min(max(tap.row, 0.0), last);
    return tap;
  }
};

void infer_grid_sample(Inference& op) {
  const Dims x = op.shape(0, 3), grid = op.shape(1, op.rank(0), op.rank(0));
  op.require_same_shape({x[0], op.rank(0) - 2}, {grid[0], grid.back()},
                        fmt::format("its grid {} does not fit its input {}", list_text(grid), list_text(x)));
  op.yield(part_of(x, 0, 2) + part_of(grid, 1, op.rank(0) - 1));
  require_elements(op, x);
}

// Of a place in the output: all its indices but the channel's.
Indices grid_place(const Indices& i) { return Indices{i[0]} + part_of(i, 2); }

// Pixels are only moved, so they may be of any type.
void yield_nearest_pixels(const Definition& op, const std::vector<AxisTaps>& axes) {
  op.yield_moved([x = op.input(0), axes](const Indices& i) {
    Indices source = part_of(i, 0, 2);
    std::vector<Expr> is_inside;
    for (const AxisTaps& axis : axes) {
      const Expr row = axis.at(grid_place(i), 0).row;
      source.push_back(index_below(row, x->shape[source.size()]));
      is_inside.push_back(at_least(row, 0));
    }
    return select(all_of(is_inside), x->at(source), constant(0, x->dtype));
  });
}

void define_grid_sample(const Definition& op) {
  const FieldPtr x = op.input(0), grid = op.input(1);

  require(is_float(grid->dtype), "its grid is of {}", name_of(grid->dtype));
  const std::string mode = op.node.text("mode", "linear");
  const bool is_wide = mode != "nearest" && (x->dtype == DType::kFloat64 || !is_float(x->dtype));
  const DType dtype = is_wide ? DType::kFloat64 : arithmetic_type(grid->dtype);
  op.store.store_unless_view(*x);
  op.store.store_unless_view(*grid);
  const int64_t rank = std::ssize(x->shape) - 2;
  std::vector<AxisTaps> axes;
  for (int64_t d = 0; d < rank; ++d) {
    const GridAxis axis{mode, op.node.text("padding_mode", "zeros"), op.node.integer("align_corners", 0) != 0,
                        x->shape[2 + d]};
    // The grid lists the innermost axis first.
    axes.emplace_back(op, part_of(grid->shape, 0, rank + 1), axis.taps(), axis.extent,
                      [&](const Indices& place, const Expr& tap) {
                        return axis.tap_at(cast(grid->at(place + Indices{rank - 1 - d}), dtype), tap);
                      });
  }
  if (mode == "nearest") return yield_nearest_pixels(op, axes);
  const Shape steps(rank, axes[0].count());
  const bool has_vectors = x->shape[1].most() >= kChannelsForVectors;
  const auto term = [&, image = has_vectors ? with_channels_last(op, x) : x](const Indices& i,
                                                                             const Indices& step) {
    std::vector<Tap> taps;
    for (int64_t d = 0; d < rank; ++d) taps.push_back(axes[d].at(grid_place(i), step[d]));
    return weighted_pixel(*image, i[0], i[1], taps);
  };
  if (has_vectors) return op.yield(reduce_by_pixels(op, steps, Reduction::kSum, term));
  count_of(op.shape() + steps);
  op.yield(op.store.reduce(op.node.name, op.shape(), steps, Reduction::kSum, term));
}

void infer_affine_grid(Inference& op) {
  const Dims size = op.dims(1);
  const int64_t rank = std::ssize(size) - 2;
  require(rank == 2 || rank == 3, "its size has {} entries instead of 4 or 5", size.size());
  op.require_same_shape(
      op.shape(0), {size[0], rank, rank + 1},
      fmt::format("its matrices {} do not fit its size {}", list_text(op.shape(0)), list_text(size)));
  op.keep_inputs(1);
  op.yield(Dims{size[0]} + part_of(size, 2) + Dims{rank});
  if (op.node.integer("align_corners", 0) == 0) return;
  for (const Dim& extent : part_of(size, 2))
    require_elements(op, {extent - 1}, "with align_corners, an extent of 1 has no defined coordinate");
}

void define_affine_grid(const Definition& op) {
  const int64_t rank = op.shape().back().fixed();
  const Shape size = part_of(op.shape(), 1, 1 + rank);
  const int64_t shortening = op.node.integer("align_corners", 0) != 0 ? 1 : 0;

  op.store.store_unless_view(*op.input(0));
  op.yield([=, theta = op.input(0)](const Indices& i) {
    Expr sum = theta->at({i[0], i.back(), rank});
    for (int64_t d = 0; d < rank; ++d) {
      const Expr coordinate = cast(i[1 + d] * 2 - (size[d] - 1), sum->dtype()) / (size[d] - shortening);
      sum = sum + theta->at({i[0], i.back(), rank - 1 - d}) * coordinate;
    }
    return sum;
  });
}

void infer_deform_conv(Inference& op) {
  const Dims shape = convolved(op, 1, 3);
  const int64_t groups = op.settle_integer("offset_group", 1);
  const int64_t inputs = (op.shape(1)[1] * op.node.integer("group")).fixed();
  require(groups > 0 && inputs % groups == 0, "{} channels do not make {} offset groups", inputs, groups);
  const Dim taps = count_of(part_of(op.shape(1), 2)) * groups;
  const auto require_channels = [&](size_t input, const Dim& channels) {
    const Dims wanted = Dims{shape[0], channels} + part_of(shape, 2);
    if (!op.value(input).shape) return;
    op.require_same_shape(
        wanted, op.shape(input),
        fmt::format("input '{}' should have the shape {}", op.value(input).name, list_text(wanted)));
  };
  require_channels(2, taps * (op.rank(0) - 2));
  if (op.has(4)) require_channels(4, taps);
  op.yield(shape);
}

// What the kernel meets at each place is sampled first, and becomes the channels of a pointwise convolution.
void expand_deform_conv(Expansion& op) {
  const ElementType type = op.type(op.input(0));
  require_real(type);
  const auto operand = [&](size_t input) {
    if (!op.has(input)) return kAbsent;
    require(op.type(op.input(input)) == type, "its inputs differ in type");
    return op.cast(op.input(input), arithmetic_type(type.dtype()));
  };
  const Shape made = op.shape(op.node.output(0)), kernel = op.shape(op.input(1));
  if (count_of(made) == 0) return op.yield(op.filled(0, type, made));
  const Dim places = count_of(part_of(made, 2)), taps = count_of(part_of(kernel, 2));
  const int64_t groups = op.node.integer("group");
  const Dim depth = taps * kernel[1];
  const ValueId patches =
      op.apply("autotune.DeformedPatches", {operand(0), operand(2), operand(4)}, op.node.attributes);
  const ValueId image = op.transpose(op.reshape(patches, {made[0], places, groups * depth}), {0, 2, 1});
  const ValueId weights = op.transpose(op.reshape(operand(1), {kernel[0], kernel[1], taps}), {0, 2, 1});
  const ValueId sums =
      op.apply("Conv", {image, op.reshape(weights, {kernel[0], depth, 1}), operand(3)}, {{"group", groups}});
  op.yield(op.reshape(sums, made));
}

// From a DeformConv's image, offsets and mask to [batch, places..., groups, taps, channels of a group].
void infer_deformed_patches(Inference& op) {
  const Dims x = op.shape(0);
  const Dim groups = op.node.integer("group");
  op.yield(Dims{x[0]} + part_of(op.shape(1), 2) +
           Dims{groups, count_of(op.node.dims("kernel_shape")), x[1] / groups});
  require_elements(op, x);
}

// The places are [batch, offset groups, kernel's taps, output's places...]. The first axis carries the mask.
AxisTaps deformed_taps(const Definition& op, const Window& window, size_t axis) {
  const FieldPtr offsets = op.input(1), mask = axis == 0 ? op.optional_input(2) : nullptr;
  const std::vector<Axis> kernel = axes_for(kernel_of(window));
  const Slide& slide = window[axis];
  const Shape places =
      Shape{offsets->shape[0], op.node.integer("offset_group"), volume(kernel)} + part_of(offsets->shape, 2);
  return {op, places, 2, slide.size, [&](const Indices& place, const Expr& index) {
            const Expr channel = place[1] * volume(kernel) + place[2];
            const Expr regular = place[3 + axis] * slide.stride - slide.pad_begin +
                                 delinearize(place[2], kernel)[axis] * slide.dilation;
            const Expr offset =
                offsets->at(Indices{place[0], channel * std::ssize(window) + static_cast<int64_t>(axis)} +
                            part_of(place, 3));
            Tap tap = linear_tap(within_reach(cast(regular, offset->dtype()) + offset, slide.size), index);
            if (mask != nullptr)
              tap.weight = tap.weight * mask->at(Indices{place[0], channel} + part_of(place, 3));
            return tap;
          }};
}

void define_deformed_patches(const Definition& op) {
  const FieldPtr x = with_channels_last(op, op.input(0));
  const Window window = window_of(op);
  const int64_t rank = std::ssize(window);
  std::vector<AxisTaps> axes;
  for (size_t d = 0; d < window.size(); ++d) axes.push_back(deformed_taps(op, window, d));
  const Dim sharing_offsets = x->shape[1] / op.node.integer("offset_group");
  count_of(op.shape() + Shape(rank, 2));
  op.yield(op.store.reduce(
      op.node.name, op.shape(), Shape(rank, 2), Reduction::kSum, [&](const Indices& i, const Indices& step) {
        const Expr channel = i[rank + 1] * op.shape().back() + i.back();
        const Indices place = Indices{i[0], channel / sharing_offsets, i[rank + 2]} + part_of(i, 1, rank + 1);
        std::vector<Tap> taps;
        for (int64_t d = 0; d < rank; ++d) taps.push_back(axes[d].at(place, step[d]));
        return weighted_pixel(*x, i[0], channel, taps);
      }));
}

}  // namespace

OperatorRows sampling_operators() {
  const std::string of_deform_conv = "dilations group kernel_shape offset_group pads strides";
  return {
      {"GridSample",
       "align_corners mode=linear|nearest|cubic|bilinear|bicubic padding_mode=zeros|border|reflection",
       infer_grid_sample, define_grid_sample},
      {"AffineGrid", "align_corners", infer_affine_grid, define_affine_grid, Takes::kFloats},
      expanded("DeformConv", of_deform_conv, infer_deform_conv, expand_deform_conv),
      {"autotune.DeformedPatches", of_deform_conv, infer_deformed_patches, define_deformed_patches},
  };
}

}  // namespace autotune::graph
