#include "ir/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/contraction.h"
#include "ir/point_evaluator.h"
#include "ir/product_sides.h"
#include "ir/rounding.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/interrupt.h"
#include "support/parallel.h"
#include "support/tsan.h"

// A clone is chosen before TSan has started, by code that would call it.
#if defined(__x86_64__) && !defined(AUTOTUNE_UNDER_TSAN)
#define AUTOTUNE_WIDEST_VECTORS __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define AUTOTUNE_WIDEST_VECTORS
#endif

namespace autotune {
namespace {

constexpr int kBatch = PointEvaluator::kBatch;
constexpr int kDepth = 8;  // reduction steps gathered before they are multiplied out

// totals[i][j] += the sum over d of left[d][i] * right[d][j].
AUTOTUNE_WIDEST_VECTORS void add_outer_products(double* __restrict totals, const double* left, int rows,
                                                const double* right, int columns) {
  // Rows of zeros are common, as in a transposed convolution. They may be skipped unless 0 * x is NaN.
  bool is_finite = true;
  for (int d = 0; d < kDepth; ++d) {
    for (int j = 0; j < columns; ++j) is_finite &= right[d * kBatch + j] * 0 == 0;
  }
  for (int i = 0; i < rows; ++i) {
    double factors[kDepth];
    for (int d = 0; d < kDepth; ++d) factors[d] = left[d * kBatch + i];
    if (is_finite && std::ranges::all_of(factors, [](double factor) { return factor == 0; })) continue;
    for (int j = 0; j < columns; ++j) {
      double total = totals[i * columns + j];
      for (int d = 0; d < kDepth; ++d) total += factors[d] * right[d * kBatch + j];
      totals[i * columns + j] = total;
    }
  }
}

class StageEvaluator {
 public:
  StageEvaluator(const Compute& compute, const Stage& stage, TensorValues& values, int threads,
                 const Checkpoint& checkpoint, Arithmetic arithmetic)
      : compute_(compute),
        stage_(stage),
        values_(values),
        threads_(threads),
        checkpoint_(checkpoint),
        arithmetic_(arithmetic),
        reduce_(stage.reduce) {
    // With the longest axis innermost, most steps move nothing but an offset.
    std::ranges::stable_sort(reduce_, {}, [](const Axis& axis) { return axis.extent.fixed(); });
  }

  void run() {
    if (!reduce_.empty()) {
      reduced_.resize(volume(stage_.spatial).fixed());
      const TensorValues unrounded = values_;  // which the tail and later stages read
      round_operands();
      if (!contract()) reduce_each_point();
      values_ = unrounded;
    }
    if (stage_.dtype() == DType::kFloat32) {
      for (Cell& total : reduced_) total.number = static_cast<float>(total.number);
    }
    store();
  }

 private:
  // One operand of a contraction, and the spatial axes that it alone depends on.
  struct Side {
    Expr factor;
    std::vector<Axis> axes;
  };

  void round_operands() {
    if (arithmetic_.with_rounded_operands != stage_.output) return;
    for (const Expr& operand : stage_.body->args) {
      std::vector<float> values = values_[operand->tensor()].floats();
      for (float& value : values) value = rounded_operand(value, compute_.math);
      values_[operand->tensor()] = values;
    }
  }

  void reduce_each_point() {
    with_workers(ceil_div(std::ssize(reduced_), kBatch), threads_, [&] {
      PointEvaluator points(compute_, values_, stage_.spatial, reduce_, arithmetic_);
      const auto body = points.add(stage_.body);
      return [&, body, points = std::move(points)](int64_t batch) mutable {
        const int count = points.start_batch(batch * kBatch);
        Cell* totals = &reduced_[batch * kBatch];
        std::fill_n(totals, count, cell_of(identity_of(stage_.reduction, stage_.dtype())));
        for (int64_t step = 0, steps = volume(reduce_).fixed(); step < steps; ++step) {
          if (step % 4096 == 0) checkpoint_();
          points.step_to(step);
          accumulate(stage_.reduction, stage_.dtype(), totals, points[body], count);
        }
      };
    });
  }

  // Interprets each operand once per block instead of once per product, which makes a large
  // convolution a matter of seconds. False where there is too little reuse for that to pay.
  bool contract() {
    const std::optional<std::array<Expr, 2>> sides = product_sides(stage_);
    if (!sides) return false;
    const ContractionAxes axes = contraction_axes(stage_.spatial, (*sides)[0], (*sides)[1]);
    const std::vector<Axis>& shared = axes.shared;
    Side left{(*sides)[0], axes.own[0]};
    Side right{(*sides)[1], axes.own[1]};
    if (volume(left.axes) * volume(right.axes) < kBatch || volume(reduce_) == 0) return false;
    if (volume(right.axes).fixed() < std::min<int64_t>(volume(left.axes).fixed(), 16)) std::swap(left, right);

    const int64_t row_blocks = ceil_div(volume(left.axes).fixed(), kBatch);
    const int64_t column_blocks = ceil_div(volume(right.axes).fixed(), kBatch);
    std::vector<Axis> stepped = shared;
    stepped.insert(stepped.end(), reduce_.begin(), reduce_.end());
    with_workers(volume(shared).fixed() * row_blocks * column_blocks, threads_, [&] {
      return [&, rows = operand(left, stepped, shared),
              columns = operand(right, stepped, {})](int64_t item) mutable {
        rows.count = rows.points.start_batch(item / column_blocks % row_blocks * kBatch);
        columns.count = columns.points.start_batch(item % column_blocks * kBatch);
        contract_block(rows, columns, item / column_blocks / row_blocks * volume(reduce_).fixed());
      };
    });
    if (!is_float(stage_.dtype())) {
      for (Cell& total : reduced_)
        total = {.integer = static_cast<int32_t>(static_cast<int64_t>(total.number))};
    }
    return true;
  }

  struct Operand {
    PointEvaluator points;
    PointEvaluator::Slot value = 0;
    PointEvaluator::Slot position = 0;  // its share of a point's place in reduced_
    int count = 0;
    std::vector<double> gathered = std::vector<double>(kDepth * kBatch);

    void gather(int64_t first_step, int64_t end_step) {
      for (int d = 0; d < kDepth; ++d) {
        if (first_step + d < end_step) {
          points.step_to(first_step + d);
          std::ranges::transform(std::span(points[value], count), &gathered[d * kBatch], &Cell::number);
        } else {
          std::fill_n(&gathered[d * kBatch], count, 0.0);
        }
      }
    }
  };

  Operand operand(const Side& side, const std::vector<Axis>& stepped, std::vector<Axis> placed) const {
    placed.insert(placed.end(), side.axes.begin(), side.axes.end());
    std::vector<Expr> indices;
    for (const Axis& axis : stage_.spatial) {
      indices.push_back(std::ranges::count(placed, axis.name, &Axis::name) > 0 ? axis.index() : 0);
    }
    Operand operand{PointEvaluator(compute_, values_, side.axes, stepped)};
    operand.value = operand.points.add(side.factor);
    operand.position = operand.points.add(linearize(indices, stage_.spatial));
    return operand;
  }

  void contract_block(Operand& rows, Operand& columns, int64_t first_step) {
    std::vector<double> totals(rows.count * columns.count);
    const int64_t end_step = first_step + volume(reduce_).fixed();
    for (int64_t step = first_step; step < end_step; step += kDepth) {
      checkpoint_();
      rows.gather(step, end_step);
      columns.gather(step, end_step);
      add_outer_products(totals.data(), rows.gathered.data(), rows.count, columns.gathered.data(),
                         columns.count);
    }
    const Cell* row_positions = rows.points[rows.position];
    const Cell* column_positions = columns.points[columns.position];
    for (int i = 0; i < rows.count; ++i) {
      for (int j = 0; j < columns.count; ++j) {
        reduced_[static_cast<int64_t>(row_positions[i].number + column_positions[j].number)].number =
            totals[i * columns.count + j];
      }
    }
  }

  void store() {
    const Tensor& tensor = compute_.tensors[stage_.output];
    // What no point stores is a NaN, unless an update is given it.
    const Elements& before = values_[stage_.output];
    const auto bytes = stage_.is_update() && before.size() > 0
                           ? std::make_shared<std::string>(*before.bytes())
                           : std::make_shared<std::string>(tensor.bytes().fixed(), '\xff');
    values_[stage_.output] = {tensor.dtype, bytes};
    auto* output = reinterpret_cast<std::byte*>(bytes->data());
    const int size = size_of(tensor.dtype);
    const Expr result =
        cast(apply_tail(stage_.tail, reduce_.empty() ? stage_.body : reduced(stage_.dtype())), tensor.dtype);
    const bool is_exact_integer = is_held_as_integer(result);
    with_workers(ceil_div(volume(stage_.spatial).fixed(), kBatch), threads_, [&] {
      PointEvaluator points(compute_, values_, stage_.spatial, stage_.serial, arithmetic_);
      const auto value = points.add(result);
      const auto offset = points.add(tensor.offset(stage_.indices));
      const auto inside = points.add(tensor.contains(stage_.indices));
      return [&, value, offset, inside, points = std::move(points)](int64_t batch) mutable {
        for (int64_t step = 0, steps = volume(stage_.serial).fixed(); step < steps; ++step) {
          // Anew at each step, since the last may have changed what any load reads.
          const int count = points.start_batch(batch * kBatch);
          if (step % 4096 == 0) checkpoint_();
          if (!reduce_.empty()) points.set_reduced(std::span(reduced_).subspan(batch * kBatch, count));
          points.step_to(step);
          for (int i = 0; i < count; ++i) {
            if (points[inside][i].number == 0) continue;
            std::byte* element = output + static_cast<int64_t>(points[offset][i].number) * size;
            if (is_exact_integer) {
              std::memcpy(element, &points[value][i].integer, size);
            } else {
              encode_one(tensor.dtype, points[value][i].number, element);
            }
          }
        }
      };
    });
  }

  const Compute& compute_;
  const Stage& stage_;
  TensorValues& values_;
  int threads_;
  const Checkpoint& checkpoint_;
  Arithmetic arithmetic_;
  std::vector<Axis> reduce_;
  std::vector<Cell> reduced_;  // at each spatial point, in row-major order
};

}  // namespace

TensorValues test_arguments(const Compute& compute) {
  TensorValues values(compute.tensors.size());
  for (TensorId id = 0; id < std::ssize(values); ++id) {
    if (!compute.tensors[id].is_argument()) continue;
    throw_if_interrupted();
    std::string bytes(compute.tensors[id].bytes().fixed(), '\0');
    encode_seeded(compute.tensors[id].dtype, test_data(compute, id), 0,
                  std::as_writable_bytes(std::span(bytes)));
    values[id] = {compute.tensors[id].dtype, std::move(bytes)};
  }
  return values;
}

TensorValues evaluate_reference(const Compute& compute, TensorValues arguments, int threads,
                                const Checkpoint& checkpoint, Arithmetic arithmetic) {
  TensorValues values = std::move(arguments);
  values.resize(compute.tensors.size());
  // A reduction reads each element many times.
  for (Elements& tensor : values) {
    const auto reduces = [](const Stage& stage) { return !stage.reduce.empty(); };
    if (is_short_float(tensor.dtype()) && std::ranges::any_of(compute.stages, reduces))
      tensor = tensor.floats();
  }
  for (const Stage& stage : compute.stages)
    StageEvaluator(compute, stage, values, threads, checkpoint, arithmetic).run();
  for (size_t id = 0; id < values.size(); ++id) {
    if (compute.tensors[id].role != Role::kOutput) values[id] = Elements();
  }
  return values;
}

}  // namespace autotune
