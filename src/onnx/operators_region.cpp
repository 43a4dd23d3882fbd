// Operators that cut boxes out of an image, and pool each into a grid of bins.
//
// A loop's length cannot come from data. So where it follows a bin's size, it is that of the largest bin that
// we allow, and a larger one makes the call fail.

#include "onnx/open_extents.h"
#include "onnx/operators.h"
#include "onnx/taps.h"

namespace autotune::graph {
namespace {

constexpr int64_t kLargestSamplingRatio = 1024;
constexpr const char* kBoxTooLarge =
    "a box is too large or not a number: its side may be 1.25 times the image's, or 16 pixels for each bin";

// In pixels, along axis 0 (the rows) or 1.
Dim largest_bin(const Definition& op, int64_t axis) {
  return max(ceil_div(5 * op.input(0)->shape[2 + axis], 4 * op.shape()[2 + axis]), 16);
}

// The image that each box is in.
Field::Element checked_batches(const Definition& op, const FieldPtr& given) {
  const Bounds valid{0, op.input(0)->shape[0] - 1};
  return [batches = op.checked(given, valid, "a batch index"), valid](const Indices& box) {
    return index_within(batches->at(box), valid);
  };
}

// [boxes, 4]: left, top, right and bottom, in the image's pixels. They are stored, so that no fused
// multiply-add moves a size across a whole number.
FieldPtr scaled_boxes(const Definition& op) {
  const FieldPtr x = op.input(0), given = op.input(1);

  require(given->dtype == x->dtype, "its input and its boxes differ in type");
  FieldPtr boxes = derive({given}, {given->shape[0], 4},
                          [given, scale = op.node.real("spatial_scale", 1)](const Indices& i) {
                            return given->at({i[0], i[1] + Expr(given->shape[1] - 4)}) * scale;
                          });
  boxes->dtype = arithmetic_type(x->dtype);
  op.store.store(*boxes);
  return boxes;
}

// Where a RoiAlign samples along one axis.
class AlignedAxis {
 public:
  AlignedAxis(const Definition& op, FieldPtr boxes, int64_t axis)
      : op_(op),
        boxes_(std::move(boxes)),
        column_(1 - axis),
        extent_(op.input(0)->shape[2 + axis]),
        bins_(op.shape()[2 + axis]),
        ratio_(op.node.integer("sampling_ratio", 0)),
        most_samples_(ratio_ > 0 ? Dim(ratio_) : largest_bin(op, axis)),
        shift_(op.node.text("coordinate_transformation_mode") == "half_pixel" ? 0.5 : 0) {
    require(ratio_ >= 0 && ratio_ <= kLargestSamplingRatio,
            "its sampling_ratio is {}, but must be from 0 to {}", ratio_, kLargestSamplingRatio);
    const FieldPtr counts =
        derive({boxes_}, {boxes_->shape[0]}, [this](const Indices& i) { return samples(i[0]); });
    if (ratio_ == 0)
      op.forbid(
          counts, [&](const Expr& count) { return logical_not(at_least(most_samples_, count)); },
          kBoxTooLarge);
  }

  // In each bin. It may be 0 or less.
  Expr samples(const Expr& box) const {
    return ratio_ > 0 ? constant(real(ratio_), boxes_->dtype) : call(Function::kCeil, bin_size(box));
  }

  // Two for each sample. The last is repeated as often as there is room.
  AxisTaps taps_for_maximum() const {
    return {op_, places(), 2 * most_samples_, extent_, [&](const Indices& place, const Expr& tap) {
              return tap_of(place, min(number(tap / 2), samples(place[0]) - 1.0), tap % 2);
            }};
  }

  // Two for each sample, or one for each row that a bin may touch if those are fewer.
  AxisTaps taps_for_sum() const {
    AxisTaps taps(op_, places(), 2 * most_samples_, extent_, [&](const Indices& place, const Expr& index) {
      const Tap tap = tap_of(place, number(index / 2), index % 2);
      return Tap{select(less(number(index / 2), samples(place[0])), tap.row, -1.0), tap.weight};
    });
    return ratio_ > 0 ? taps : by_rows(taps);
  }

 private:
  Shape places() const { return {boxes_->shape[0], bins_}; }
  Expr number(const Expr& value) const { return cast(value, boxes_->dtype); }
  Expr start(const Expr& box) const { return boxes_->at({box, column_}) - shift_; }
  Expr bin_start(const Indices& place) const {
    return start(place[0]) + number(place[1]) * bin_size(place[0]);
  }

  Expr bin_size(const Expr& box) const {
    const Expr size = (boxes_->at({box, column_ + 2}) - shift_) - start(box);
    return (shift_ > 0 ? size : max(size, 1.0)) / bins_;
  }

  // A sample up to one pixel outside the image reads its edge.
  Tap tap_of(const Indices& place, const Expr& sample, const Expr& index) const {
    const Expr at = bin_start(place) + (sample + 0.5) * bin_size(place[0]) / max(samples(place[0]), 1.0);
    const Expr last = number(extent_ - 1);
    const Tap tap = linear_tap(min(max(at, 0.0), last), index);
    return {select(any_of({less(at, -1.0), less(last + 1.0, at)}), -1.0, min(tap.row, last)), tap.weight};
  }

  AxisTaps by_rows(const AxisTaps& taps) const {
    // Interpolation adds a row at each end, and rounding may add another.
    const Dim rows = min(most_samples_ + 3, extent_);
    const auto row_of = [&](const Indices& place, const Expr& index) {
      const Expr first = call(Function::kFloor, bin_start(place) - 0.25);
      return min(max(first, 0.0), number(extent_ - rows)) + number(index);
    };
    const FieldPtr weights =
        op_.store.reduce(op_.node.name, places() + Shape{rows}, {taps.count()}, Reduction::kSum,
                         [&](const Indices& i, const Indices& step) {
                           const Tap tap = taps.at(part_of(i, 0, 2), step[0]);
                           return select(equal(number(tap.row), row_of(i, i[2])), tap.weight, 0.0);
                         });
    return {op_, places(), rows, extent_, [&](const Indices& place, const Expr& index) {
              const Expr weight = weights->at(place + Indices{index});
              return Tap{select(equal(weight, 0.0), -1.0, row_of(place, index)), weight};
            }};
  }

  const Definition& op_;
  FieldPtr boxes_;
  int64_t column_;
  Dim extent_;
  Dim bins_;
  int64_t ratio_;
  Dim most_samples_;
  double shift_;
};

void require_boxes(Inference& op, int64_t columns) {
  const Dim given = op.shape(1, 2, 2)[1];
  op.require_equal(given, columns,
                   fmt::format("its boxes have {} numbers each, instead of {}", given, columns));
}

void infer_roi_align(Inference& op) {
  require_boxes(op, 4);
  op.settle_text("coordinate_transformation_mode", "half_pixel");
  op.yield({op.shape(1)[0], op.shape(0, 4, 4)[1], op.settle_integer("output_height", 1),
            op.settle_integer("output_width", 1)});
  require_elements(op, op.shape(0));
  if (op.value(2).shape)
    op.require_same_shape({op.shape(1)[0]}, op.shape(2), "it needs a batch index for each box");
}

// The mode `max` takes the greatest weighted pixel, not the greatest sample. So do ONNX's reference, its test
// case and its runtimes.
void define_roi_align(const Definition& op) {
  const FieldPtr boxes = scaled_boxes(op), x = with_channels_last(op, op.input(0));
  const Field::Element batch = checked_batches(op, op.input(2));
  const bool is_max = op.node.text("mode", "avg") == "max";
  const AlignedAxis down(op, boxes, 0), across(op, boxes, 1);
  const AxisTaps rows = is_max ? down.taps_for_maximum() : down.taps_for_sum();
  const AxisTaps columns = is_max ? across.taps_for_maximum() : across.taps_for_sum();
  const Field::Element pooled = reduce_by_pixels(
      op, {rows.count(), columns.count()}, is_max ? Reduction::kMax : Reduction::kSum,
      [&](const Indices& i, const Indices& step) {
        return weighted_pixel(*x, batch({i[0]}), i[1],
                              {rows.at({i[0], i[2]}, step[0]), columns.at({i[0], i[3]}, step[1])});
      });
  const FieldPtr counts = derive({boxes}, {op.shape()[0]}, [&](const Indices& box) {
    return max(down.samples(box[0]), 0.0) * max(across.samples(box[0]), 0.0);
  });
  op.store.store(*counts);
  op.yield([=](const Indices& i) {
    const Expr count = counts->at({i[0]});
    return select(less(0.0, count), is_max ? pooled(i) : pooled(i) / count, 0.0);
  });
}

void infer_max_roi_pool(Inference& op) {
  require_boxes(op, 5);
  const Ints bins = op.node.ints("pooled_shape");
  require(bins.size() == 2, "'pooled_shape' has {} entries instead of 2", bins.size());
  op.yield(Dims{op.shape(1)[0], op.shape(0, 4, 4)[1]} + dims_of(bins));
  require_elements(op, op.shape(0));
}

// [boxes, bins, 2]: the first row of each bin along an axis, and how many it has in the image. A box's
// corners are rounded, with ties away from zero, and both belong to it.
FieldPtr whole_bins(const Definition& op, const FieldPtr& boxes, int64_t axis, const Dim& most_rows) {
  const Dim bins = op.shape()[2 + axis], extent = op.input(0)->shape[2 + axis];
  const auto corner = [&](const Expr& box, int64_t column) {
    const Expr place = boxes->at({box, column});
    return select(less(place, 0.0), call(Function::kCeil, place - 0.5), call(Function::kFloor, place + 0.5));
  };
  FieldPtr ranges = derive({boxes}, {boxes->shape[0], bins, 2}, [&](const Indices& i) {
    const Expr start = corner(i[0], 1 - axis);
    const Expr size = max(corner(i[0], 3 - axis) - start + 1.0, 1.0) / bins;
    const auto edge = [&](Function rounding, const Expr& bin) {
      return min(max(start + call(rounding, cast(bin, boxes->dtype) * size), 0.0), extent);
    };
    const Expr first = edge(Function::kFloor, i[1]);
    return select(less(i[2], 1), first, edge(Function::kCeil, i[1] + 1) - first);
  });
  op.store.store(*ranges);
  const FieldPtr sizes = derive({ranges}, part_of(ranges->shape, 0, 2),
                                [&](const Indices& i) { return ranges->at(i + Indices{1}); });
  op.forbid(sizes, [&](const Expr& size) { return logical_not(at_least(most_rows, size)); }, kBoxTooLarge);
  return ranges;
}

void define_max_roi_pool(const Definition& op) {
  const FieldPtr boxes = scaled_boxes(op), x = with_channels_last(op, op.input(0)), given = op.input(1);
  const FieldPtr batches =
      derive({given}, {given->shape[0]}, [given](const Indices& box) { return given->at({box[0], 0}); });
  const Field::Element batch = checked_batches(op, converted(batches, DType::kInt64));
  Shape steps;
  std::vector<FieldPtr> ranges;
  for (int64_t axis = 0; axis < 2; ++axis) {
    steps.push_back(min(largest_bin(op, axis) + 2, x->shape[2 + axis]));
    ranges.push_back(whole_bins(op, boxes, axis, steps.back()));
  }
  const Field::Element top =
      reduce_by_pixels(op, steps, Reduction::kMax, [&](const Indices& i, const Indices& step) {
        Indices source{batch({i[0]}), i[1]};
        // The last row is repeated as often as there is room.
        for (size_t d = 0; d < 2; ++d) {
          const Expr within = min(cast(step[d], boxes->dtype), ranges[d]->at({i[0], i[2 + d], 1}) - 1.0);
          source.push_back(index_below(ranges[d]->at({i[0], i[2 + d], 0}) + within, x->shape[2 + d]));
        }
        return x->at(source);
      });
  op.yield([=](const Indices& i) {
    return select(less(0.0, min(ranges[0]->at({i[0], i[2], 1}), ranges[1]->at({i[0], i[3], 1}))), top(i),
                  0.0);
  });
}

}  // namespace

OperatorRows region_operators() {
  return {
      {"RoiAlign",
       "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max output_height output_width "
       "sampling_ratio spatial_scale",
       infer_roi_align, define_roi_align, Takes::kFloats},
      {"MaxRoiPool", "pooled_shape spatial_scale", infer_max_roi_pool, define_max_roi_pool, Takes::kFloats},
  };
}

}  // namespace autotune::graph
