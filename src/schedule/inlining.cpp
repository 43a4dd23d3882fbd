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

// Each of `indices` is another of the axes, so they are the axes in some order. Binds those to `values`.
std::optional<Bindings> bind_axes(const std::vector<Axis>& axes, const std::vector<Expr>& indices,
                                  const std::vector<Expr>& values) {
  Bindings bindings;
  for (size_t d = 0; d < indices.size(); ++d) {
    if (constant_index(indices[d]) == 0) continue;
    if (indices[d]->op != Op::kVariable || std::ranges::count(indices, indices[d]) > 1) return std::nullopt;
    bindings.emplace_back(indices[d]->name, values[d]);
  }
  if (std::ssize(bindings) != std::ranges::count_if(axes, [](const Axis& axis) { return axis.extent > 1; }))
    return std::nullopt;
  return bindings;
}

Expr replaced(const Expr& expr, const Expr& old, const Expr& value) {
  return rewrite(expr, Op::kLoad, [&](const Expr& load) { return load == old ? value : load; });
}

// An element-wise stage goes into its reader, unless the reader would work out each element many times.
bool inline_into_reader(const Compute& compute, const Stage& stage, const Expr& read, Stage& reader) {
  const std::optional<Bindings> bindings = bind_axes(stage.spatial, stage.indices, read->indices());
  const bool in_body = std::ranges::count(parts_of(reader.body, Op::kLoad), read) > 0;
  const int64_t reads = volume(reader.spatial) * (in_body ? volume(reader.reduce) : 1);
  if (!stage.reduce.empty() || !bindings || !is_true(read->guard()) ||
      reads > compute.tensors[stage.output].elements()) {
    return false;
  }
  const Expr value = substitute(apply_tail(stage.tail, stage.body), *bindings);
  reader.body = replaced(reader.body, read, value);
  reader.tail = replaced(reader.tail, read, value);
  return true;
}

// An element-wise reader of the whole result becomes the stage's tail. The pair takes the reader's place.
bool absorb_reader(const Compute& compute, const Stage& stage, const Expr& read, Stage& reader) {
  const std::optional<Bindings> bindings = bind_axes(reader.spatial, read->indices(), stage.indices);
  const int64_t elements = compute.tensors[stage.output].elements();
  if (!reader.reduce.empty() || !bindings || !is_true(read->guard()) || volume(reader.spatial) != elements ||
      volume(stage.spatial) != elements) {
    return false;
  }
  Stage merged = stage;
  merged.output = reader.output;
  merged.indices.clear();
  for (const Expr& index : reader.indices) merged.indices.push_back(substitute(index, *bindings));
  const Expr value = substitute(apply_tail(reader.tail, reader.body), *bindings);
  merged.tail = replaced(value, substitute(read, *bindings), stage.tail);
  reader = std::move(merged);
  return true;
}

}  // namespace

Compute inline_stages(Compute compute) {
  for (const Stage& stage : compute.stages) {
    const auto is_constant = [&](const Expr& load) { return compute.tensors[load->tensor()].is_constant(); };
    Role& role = compute.tensors[stage.output].role;
    if (role == Role::kTemporary && std::ranges::all_of(stage.loads(), is_constant)) role = Role::kDerived;
  }
  for (size_t s = 0; s < compute.stages.size();) {
    const Stage& stage = compute.stages[s];
    const std::optional<Reader> reader = only_reader(compute, stage.output);
    if (reader && (inline_into_reader(compute, stage, reader->load, compute.stages[reader->stage]) ||
                   absorb_reader(compute, stage, reader->load, compute.stages[reader->stage]))) {
      compute.tensors[stage.output].shape.clear();  // it keeps its id, but takes no room
      compute.stages.erase(compute.stages.begin() + static_cast<ptrdiff_t>(s));
    } else {
      ++s;
    }
  }
  return compute;
}

}  // namespace autotune
