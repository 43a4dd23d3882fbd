#include "schedule/updates.h"

#include <algorithm>
#include <ranges>

#include "ir/sizes.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "schedule/estimate.h"
#include "schedule/gpu/launch.h"
#include "schedule/update_target.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// Every GPU allows a block of so many, whatever registers they take.
constexpr int64_t kThreadsOfAnUpdate = 64;

// With the guard of its store apart from the offset, so that rows are seen to be rows.
FlatStage flat_update(const Compute& compute) {
  FlatStage flat = flatten(compute, compute.stages[0]);
  const auto [offset, guard] = update_target(flat.destination->offset());
  if (!is_true(guard))
    flat.destination = load(flat.destination->tensor(), {offset}, guard, flat.destination->fill());
  return flat;
}

class UpdateSpace final : public ScheduleSpace {
 public:
  UpdateSpace(const Compute& compute, Target target)
      : target_(std::move(target)),
        buffers_(buffers_for(compute)),
        serial_(compute.stages[0].serial),
        nest_(make_nest(flat_update(compute), buffers_)) {}

  const std::vector<Knob>& knobs() const override { return knobs_; }
  Point default_point() const override { return {}; }
  std::optional<Point> normalize(Point point) const override { return point; }

  Program lower(const Point&) const override {
    Kernel kernel = target_.kind == TargetKind::kCpu ? cpu_kernel() : gpu_kernel();
    verify(kernel, buffers_, "lower-update");
    return {buffers_, {std::move(kernel)}};
  }

 private:
  Store store_at(const Bindings& point) const {
    return {nest_.destination->tensor(), substitute(nest_.destination->offset(), point),
            substitute(nest_.body, point), substitute(nest_.destination->guard(), point)};
  }

  // No step from here on stores anything, anywhere in the row. So work follows a length that is data.
  Expr end_of(const Axis& serial, std::string_view row) const {
    Expr end = serial.extent;
    const auto reads_output = [&](const Expr& load) { return load->tensor() == nest_.destination->tensor(); };
    for (const Expr& condition : conjuncts(nest_.destination->guard())) {
      if (serial_.size() > 1 || condition->op != Op::kNonNegative || depends_on(condition, row) ||
          std::ranges::any_of(parts_of(condition, Op::kLoad), reads_output))
        continue;
      const Expr& slack = condition->args[0];
      if (const std::optional<Dim> stride = stride_along(slack, serial.name); stride && stride->most() < 0)
        end = min(end, substitute(slack, {{serial.name, 0}}) / Expr(-*stride) + 1);
    }
    return end;
  }

  Block in_serial_loops(Block body, const Bindings& point, std::string_view row = "$row") const {
    for (const Axis& axis : serial_ | std::views::reverse) {
      if (axis.extent != 1)
        body = {Loop{axis.name, 0, substitute(end_of(axis, row), point), std::move(body)}};
    }
    return body;
  }

  Kernel gpu_kernel() const {
    const Dim points = volume(nest_.spatial);
    const int64_t threads =
        std::min({kThreadsOfAnUpdate, int64_t{target_.gpu.max_threads}, power_of_two_from(points.most())});
    const Dim blocks = ceil_div(points, threads);
    const Expr own = counter(kWorkItem, blocks) * threads + variable(kThread, {0, threads - 1});
    Block body;
    Bindings point;
    bind_position(point, nest_.spatial, named_in(body, "$point", min(own, points - 1)));
    append(body, in_serial_loops({store_at(point)}, point));
    return {nest_.name, blocks, {Branch{less(own, points), std::move(body)}}, false, threads};
  }

  // Whether neighbours on the last spatial axis store side by side, unless their data say otherwise.
  bool stores_rows() const {
    const Expr offset =
        rewrite(nest_.destination->offset(), Op::kToIndex, [](const Expr&) { return Expr(0); });
    return !nest_.spatial.empty() && slope(offset, nest_.spatial.back().name) == 1;
  }

  // The last spatial axis, if it stores rows, goes inside the serial loops, so that memory is walked in
  // order.
  Kernel cpu_kernel() const {
    std::vector<Axis> outer = nest_.spatial;
    Axis row{"$row"};
    if (stores_rows()) {
      row = outer.back();
      outer.pop_back();
    }
    const auto usual = [](const Dim& dim) { return sample_of(dim, kUsualShares.back()); };
    const int64_t vectors = ceil_div(usual(row.extent), target_.float_lanes());
    const double cycles =
        real(usual(volume(outer)) * vectors) * real(usual(volume(serial_))) * (nest_.body_operations + 4);
    const bool is_shared = target_.threads > 1 && cycles > 2 * kHandOffCycles;
    const int64_t parts = is_shared ? std::min(ceil_div(target_.threads, usual(volume(outer))), vectors) : 1;
    const Axis item{is_shared ? kWorkItem : "$point", volume(outer) * parts};
    Bindings point;
    bind_position(point, outer, item.index() / parts);
    Block body = in_serial_loops(part_of_row(point, row, item.index() % parts, parts), point, row.name);
    if (is_shared || item.extent == 1) return {nest_.name, item.extent, std::move(body)};
    return {nest_.name, 1, {Loop{item.name, 0, item.extent, std::move(body)}}};
  }

  Block part_of_row(const Bindings& point, const Axis& row, const Expr& part, int64_t parts) const {
    Block block;
    // An index that the whole row takes from data is worked out once.
    const auto hoisted = [&](const Expr& expr) {
      return rewrite(expr, Op::kToIndex, [&](const Expr& index) {
        if (row.extent == 1 || row.extent.least() < 1 || depends_on(index, row.name)) return index;
        return named_in(block, "$index" + std::to_string(block.size()), index);
      });
    };
    const Store whole = store_at(point);
    const Store store{whole.buffer, hoisted(whole.offset), hoisted(whole.value), hoisted(whole.guard)};
    const auto vector_at = [&](const Expr& first, int64_t lanes) {
      const Bindings at = {{row.name, first + lane(static_cast<int>(lanes))}};
      return Store{store.buffer, substitute(store.offset, at), substitute(store.value, at),
                   substitute(store.guard, at)};
    };
    const int64_t lanes = target_.float_lanes();
    const Axis vector{"$vector", row.extent / lanes};
    const auto start_of = [&](const Expr& which) { return which * ceil_div(row.extent, lanes) / parts; };
    if (vector.extent != 0) {
      block.emplace_back(Loop{vector.name,
                              start_of(part),
                              min(start_of(part + 1), vector.extent),
                              {vector_at(vector.index() * lanes, lanes)}});
    }
    if (const Dim rest = row.extent % lanes; rest != 0) {
      const Axis left{"$left", rest};
      const Statement last = rest.is_fixed()
                                 ? Statement(vector_at(row.extent - rest, rest.fixed()))
                                 : Loop{left.name, 0, rest, {vector_at(row.extent - rest + left.index(), 1)}};
      block.push_back(parts == 1 ? last : Branch{at_least(part, parts - 1), {last}});
    }
    return block;
  }

  Target target_;
  std::vector<Knob> knobs_;
  std::vector<Tensor> buffers_;
  std::vector<Axis> serial_;
  Nest nest_;  // of the spatial axes
};

}  // namespace

std::unique_ptr<ScheduleSpace> make_update_space(const Compute& compute, const Target& target) {
  verify(compute, "define-update");
  return std::make_unique<UpdateSpace>(compute, target);
}

}  // namespace autotune
