#include "schedule/inlining.h"

#include <algorithm>

#include "schedule/algorithms.h"

namespace autotune {
namespace {

struct Reader {
  size_t stage = 0;
  Expr load;
};

// The one place where a temporary is read, if there is just one.
std::optional<Reader> only_reader(const Compute& compute, TensorId tensor) {
  if (compute.tensors[tensor].role != Role::kTemporary) return std::nullopt;
  std::vector<Reader> readers;
  for (size_t s = 0; s < compute.stages.size(); ++s) {
    for (const Expr& load : compute.stages[s].loads()) {
      if (load->tensor() == tensor) readers.push_back({s, load});
    }
  }
  return readers.size() == 1 ? std::optional(readers[0]) : std::nullopt;
}

// Only where each index is an axis, so that the other stage's indices gain no divisions.
std::optional<OneToOne> by_whole_axes(const Tensor& tensor, const std::vector<Expr>& indices,
                                      const Stage& stage) {
  const auto is_axis = [](const Expr& index) {
    return index->op == Op::kVariable || constant_index(index) == 0;
  };
  if (!stage.reduce.empty() || !std::ranges::all_of(indices, is_axis)) return std::nullopt;
  return OneToOne::of(tensor.offset(indices), stage.spatial, tensor.elements());
}

// An element-wise stage goes into its reader, unless the reader would work out each element many times.
bool inline_into_reader(const Tensor& between, const Stage& stage, const Expr& read, Stage& reader) {
  const std::optional<OneToOne> writing = by_whole_axes(between, stage.indices, stage);
  const bool in_body = std::ranges::count(parts_of(reader.body, Op::kLoad), read) > 0;
  const Dim reads = volume(reader.spatial) * (in_body ? volume(reader.reduce) : 1);
  if (!writing || reads.most() > between.elements().most()) return false;
  const Expr value =
      substitute(apply_tail(stage.tail, stage.body), writing->point_at(between.offset(read->indices())));
  reader.body = forwarded(reader.body, read, value, between.dtype);
  reader.tail = forwarded(reader.tail, read, value, between.dtype);
  return true;
}

// An element-wise reader of the whole result becomes the stage's tail. The pair takes the reader's place.
bool absorb_reader(const Tensor& between, const Stage& stage, const Expr& read, Stage& reader) {
  const std::optional<OneToOne> reading = by_whole_axes(between, read->indices(), reader);
  if (!reading || volume(stage.spatial) != between.elements()) return false;
  const Bindings point = reading->point_at(between.offset(stage.indices));
  Stage merged = stage;
  merged.output = reader.output;
  merged.indices.clear();
  for (const Expr& index : reader.indices) merged.indices.push_back(substitute(index, point));
  merged.tail = forwarded(substitute(apply_tail(reader.tail, reader.body), point), substitute(read, point),
                          stored_value(stage), between.dtype);
  reader = std::move(merged);
  return true;
}

}  // namespace

std::optional<OneToOne> OneToOne::of(const Expr& offset, std::vector<Axis> axes, const Dim& elements) {
  std::ranges::stable_sort(axes, std::greater(), [&](const Axis& axis) {
    return (axis.extent == 1 ? elements : stride_along(offset, axis.name).value_or(0)).most();
  });
  if (volume(axes) != elements || linearize(indices_of(axes), axes) != offset) return std::nullopt;
  OneToOne access;
  access.axes_ = std::move(axes);
  return access;
}

Bindings OneToOne::point_at(const Expr& offset) const {
  const std::vector<Expr> values = delinearize(offset, axes_);
  Bindings point;
  for (size_t a = 0; a < axes_.size(); ++a) point.emplace_back(axes_[a].name, values[a]);
  return point;
}

Expr forwarded(const Expr& reader, const Expr& read, const Expr& value, DType stored) {
  // Memory holds no structural zero.
  const Expr loaded =
      is_structural_zero(value) ? constant(0, read->dtype()) : cast(cast(value, stored), read->dtype());
  return rewrite(reader, Op::kLoad, [&](const Expr& load) { return load == read ? loaded : load; });
}

Expr stored_value(const Stage& stage) { return apply_tail(stage.tail, reduced(stage.dtype())); }

void hoist_if_constant(Compute& compute, const Stage& stage) {
  const auto is_constant = [&](const Expr& load) { return compute.tensors[load->tensor()].is_constant(); };
  Role& role = compute.tensors[stage.output].role;
  const bool varies = stage.body->is_open || stage.tail->is_open || !are_fixed(extents_of(stage.spatial)) ||
                      !are_fixed(extents_of(stage.reduce));
  if (role == Role::kTemporary && !varies && std::ranges::all_of(stage.loads(), is_constant))
    role = Role::kDerived;
}

Compute inline_stages(Compute compute) {
  for (const Stage& stage : compute.stages) hoist_if_constant(compute, stage);
  for (size_t s = 0; s < compute.stages.size();) {
    const Stage& stage = compute.stages[s];
    const std::optional<Reader> reader = only_reader(compute, stage.output);
    const Tensor& between = compute.tensors[stage.output];
    if (reader && is_true(reader->load->guard()) &&
        (inline_into_reader(between, stage, reader->load, compute.stages[reader->stage]) ||
         absorb_reader(between, stage, reader->load, compute.stages[reader->stage]))) {
      compute.tensors[stage.output].shape.clear();  // it keeps its id, but takes no room
      compute.stages.erase(compute.stages.begin() + static_cast<ptrdiff_t>(s));
    } else {
      ++s;
    }
  }
  return compute;
}

}  // namespace autotune
