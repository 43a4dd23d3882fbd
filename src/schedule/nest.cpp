#include "schedule/nest.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <tuple>

#include "ir/dot.h"
#include "ir/sizes.h"
#include "ir/traverse.h"
#include "schedule/joined_dots.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// Rows this far apart fall into so few sets of a first-level cache that they evict each other.
constexpr int64_t kConflictBytes = 1024;

Placement storage_of(const Tensor& tensor) {
  if (tensor.placement) return *tensor.placement;
  const bool is_ours = tensor.role == Role::kTemporary || tensor.role == Role::kScratch;
  Dims strides(tensor.shape.size() + 1, 1);
  for (size_t d = tensor.shape.size(); d-- > 0;) {
    strides[d] = strides[d + 1] * tensor.shape[d];
    if (is_ours && strides[d].is_fixed() && strides[d] * size_of(tensor.dtype) % kConflictBytes == 0) {
      strides[d] += kLineBytes / size_of(tensor.dtype);
    }
  }
  return {0, {strides.begin() + 1, strides.end()}, strides[0]};
}

Expr flat_load(const Compute& compute, const Expr& shaped) {
  const Expr offset = storage_of(compute.tensors[shaped->tensor()]).offset_of(shaped->indices());
  return load(shaped->tensor(), {offset}, shaped->guard(), shaped->fill());
}

int64_t stride_of(const Expr& load, const Axis& axis, double share = 1) {
  constexpr int64_t kLongStride = 5;
  const std::optional<Dim> stride = stride_along(load->offset(), axis.name);
  if (!stride || stride->is_fixed()) return stride ? stride->fixed() : kIrregular;
  return std::max(sample_of(*stride, share), kLongStride * (load->dtype() == DType::kWord ? 4 : 1));
}

// Reduction loops follow the memory order of what cannot be packed ahead.
void order_reduce_axes(FlatStage& stage, const std::vector<Tensor>& buffers) {
  std::vector<Expr> loads = parts_of(stage.body, Op::kLoad);
  std::ranges::stable_partition(loads,
                                [&](const Expr& load) { return !buffers[load->tensor()].is_constant(); });
  std::ranges::stable_sort(stage.reduce, std::greater(), [&](const Axis& axis) {
    for (const Expr& load : loads) {
      if (const int64_t stride = stride_of(load, axis); stride != 0) return std::abs(stride);
    }
    return kIrregular;
  });
}

// In terms of the merged axis, if its index can be taken apart and leave no division behind.
std::optional<Expr> with_merged(const Expr& part, const Axis& outer, const Axis& inner, const Axis& merged) {
  if (!inner.extent.is_fixed()) {
    const Expr result = substitute(part, {{outer.name, 0}, {inner.name, merged.index()}});
    const Expr position = outer.index() * inner.extent + inner.index();
    return substitute(result, {{merged.name, position}}) == part ? std::optional(result) : std::nullopt;
  }
  const Expr quotient = merged.index() / inner.extent;
  const Expr remainder = merged.index() % inner.extent;
  const Expr result = substitute(part, {{outer.name, quotient}, {inner.name, remainder}});
  const bool divides = std::ranges::count(parts_of(result, Op::kFloorDiv), quotient) > 0 ||
                       std::ranges::count(parts_of(result, Op::kFloorMod), remainder) > 0;
  return divides ? std::nullopt : std::optional(result);
}

// Two neighbouring axes that every access walks as one become one, such as the rows and columns of a
// pointwise convolution.
void merge_axes(FlatStage& stage, std::vector<Axis> FlatStage::* group) {
  std::vector<Axis>& axes = stage.*group;
  for (size_t inner = axes.size(); inner-- > 1;) {
    const Axis& outer = axes[inner - 1];
    if (indexes_table(stage.body, outer.name) || indexes_table(stage.body, axes[inner].name)) continue;
    const Axis merged{outer.name + "." + axes[inner].name, outer.extent * axes[inner].extent};
    const std::vector<Expr*> parts = stage.expressions();
    std::vector<Expr> changed;
    for (const Expr* part : parts) {
      const std::optional<Expr> result = with_merged(*part, outer, axes[inner], merged);
      if (!result) break;
      changed.push_back(*result);
    }
    if (changed.size() < parts.size()) continue;
    for (size_t i = 0; i < parts.size(); ++i) *parts[i] = changed[i];
    axes[inner - 1] = merged;
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(inner));
  }
}

// A constant that is looked up by a call's data cannot be packed ahead.
Role role_of(const Expr& load, const std::vector<Tensor>& buffers) {
  const auto is_constant = [&](const Expr& part) { return buffers[part->tensor()].is_constant(); };
  return is_constant(load) && !std::ranges::all_of(parts_of(load, Op::kLoad), is_constant)
             ? Role::kInput
             : buffers[load->tensor()].role;
}

Access describe(const Expr& load, const std::vector<Axis>& axes, const std::vector<Tensor>& buffers,
                double share) {
  const Tensor& buffer = buffers[load->tensor()];
  const int bytes = size_of(load->dtype() == DType::kWord ? DType::kWord : buffer.dtype);
  Access access{.load = load,
                .role = role_of(load, buffers),
                .is_placed = buffer.placement.has_value(),
                .element_bytes = bytes,
                .elements = 1};
  // A wide load counts in words.
  const int per_load = bytes / size_of(buffer.dtype);
  const int64_t elements = ceil_div(sample_of(buffer.elements(), share), per_load);
  for (const Axis& axis : axes) {
    const int64_t stride = stride_of(load, axis, share);
    access.strides.push_back(stride == kIrregular ? stride : ceil_div(stride, per_load));
    access.guarded.push_back(depends_on(load->guard(), axis.name));
    if (access.strides.back() != 0)
      access.elements = std::min(access.elements * sample_of(axis.extent, share), elements);
  }
  return access;
}

void describe_accesses(Nest& nest, const std::vector<Tensor>& buffers, double share) {
  const auto described = [&](const Expr& expr) {
    std::vector<Access> accesses;
    for (const Expr& load : parts_of(expr, Op::kLoad))
      accesses.push_back(describe(load, nest.axes, buffers, share));
    return accesses;
  };
  nest.operands = described(nest.body);
  nest.tail_operands = described(nest.tail);
  nest.result = describe(nest.destination, nest.axes, buffers, share);
}

// Only the tiles at an edge choose between a word and what stands for padding.
Expr away_from_padding(const Expr& body) {
  if (body->op != Op::kDot) return body;
  return rewrite(body, Op::kSelect, [](const Expr& choice) {
    const Expr& word = choice->args[1];
    return word->op == Op::kLoad && word->guard() == choice->args[0] ? word : choice;
  });
}

// A sum of integers starts from what its tail adds to it (lower_nest.cpp).
Expr without_bias(const Expr& tail) {
  const Expr sum = reduced(DType::kInt32);
  const auto dropped = [&](const Expr& part) { return part->args[0] == sum ? sum : part; };
  return rewrite(rewrite(tail, Op::kSub, dropped), Op::kAdd, dropped);
}

Nest sampled(Nest nest, const std::vector<Tensor>& buffers, double share) {
  nest.samples.clear();
  describe_accesses(nest, buffers, share);
  for (std::vector<Axis>* axes : {&nest.spatial, &nest.reduce, &nest.axes}) {
    for (Axis& axis : *axes) axis.extent = sample_of(axis.extent, share);
  }
  return nest;
}

}  // namespace

std::vector<Expr> summands_of(const Expr& sum) {
  if (sum->op != Op::kAdd) return {sum};
  std::vector<Expr> terms = summands_of(sum->args[0]);
  terms.push_back(sum->args[1]);
  return terms;
}

std::vector<Expr*> FlatStage::expressions() {
  std::vector<Expr*> all = {&destination, &body, &tail};
  if (shortcut) std::ranges::copy(shortcut->expressions(), std::back_inserter(all));
  return all;
}

int64_t sample_of(const Dim& dim, double share) {
  if (dim.is_fixed()) return dim.fixed();
  return std::max<int64_t>(is_formula(dim) ? dim.at(sizes_along(sizes_of(dim), share)) : dim.most(), 1);
}

int operations_in(const Expr& expr) {
  constexpr int kPerDivision = 6;
  constexpr int kPerFunction = 16;
  const auto count = [&](Op op) {
    return static_cast<int>(
        std::ranges::count_if(parts_of(expr, op), [](const Expr& e) { return !e->is_index(); }));
  };
  constexpr int kPerQuantize = 5;
  int multiplies = 0;
  for (const Expr& product : parts_of(expr, Op::kDot)) {
    const DotInstruction& row = instruction_of(product);
    multiplies +=
        static_cast<int>(product->args.size() / (row.is_matrix ? 4 : 2)) + (row.sums_in_16_bits ? 1 : 0);
  }
  // A multiplication rides along with an addition.
  return multiplies + kPerQuantize * count(Op::kQuantize) +
         std::max(count(Op::kAdd) + count(Op::kSub), count(Op::kMul)) + count(Op::kMin) + count(Op::kMax) +
         2 * count(Op::kSelect) + kPerDivision * count(Op::kDiv) +
         kPerFunction * (count(Op::kFunction) + 2 * count(Op::kRemainder) + 4 * count(Op::kPower));
}

size_t main_stage(const Compute& compute) {
  const auto weight = [&](const Stage& stage) {
    const bool in_call = !compute.tensors[stage.output].is_constant();
    const auto points = static_cast<double>(volume(stage.spatial).most());
    // A transform's table hides how little of its arithmetic is done.
    const int operations = parts_of(stage.body, Op::kTable).empty() ? operations_in(stage.body) : 0;
    return std::tuple(in_call, !parts_of(stage.body, Op::kDot).empty(),
                      points * static_cast<double>(volume(stage.reduce).most()) * std::max(operations, 1));
  };
  return std::ranges::max_element(compute.stages, {}, weight) - compute.stages.begin();
}

bool Nest::is_guarded(size_t axis) const {
  return std::ranges::any_of(operands, [&](const Access& operand) { return operand.guarded[axis]; });
}

std::vector<Tensor> buffers_for(const Compute& compute) {
  std::vector<Tensor> buffers = compute.tensors;
  for (Tensor& buffer : buffers) {
    if (const Dim stored = storage_of(buffer).elements; stored != buffer.elements()) buffer.shape = {stored};
  }
  return buffers;
}

void bind_position(Bindings& bindings, const std::vector<Axis>& axes, const Expr& position) {
  const std::vector<Expr> indices = delinearize(position, axes);
  for (size_t i = 0; i < axes.size(); ++i) bindings.emplace_back(axes[i].name, indices[i]);
}

Expr buffer_element(TensorId buffer, const Expr& offset, DType dtype) {
  return load(buffer, {offset}, Expr::boolean(true), structural_zero(dtype));
}

Expr flat_loads(const Compute& compute, const Expr& expr) {
  return rewrite(expr, Op::kLoad, [&](const Expr& shaped) { return flat_load(compute, shaped); });
}

FlatStage flatten(const Compute& compute, const Stage& stage) {
  FlatStage flat{.name = compute.tensors[stage.output].name,
                 .spatial = stage.spatial,
                 .reduce = stage.reduce,
                 .reduction = stage.reduction,
                 .body = stage.body,
                 .tail = stage.tail,
                 .destination = compute.at(stage.output, stage.indices),
                 .shortcut = stage.shortcut};
  for (Expr* expr : flat.expressions()) *expr = flat_loads(compute, *expr);
  return flat;
}

Nest make_nest(FlatStage stage, const std::vector<Tensor>& buffers) {
  for (std::vector<Axis>* axes : {&stage.spatial, &stage.reduce}) {
    std::erase_if(*axes, [](const Axis& axis) { return axis.extent == 1; });
  }
  if (!stage.keeps_order()) order_reduce_axes(stage, buffers);
  merge_axes(stage, &FlatStage::spatial);
  merge_axes(stage, &FlatStage::reduce);

  Nest nest{std::move(stage)};
  nest.axes = nest.spatial;
  nest.axes.insert(nest.axes.end(), nest.reduce.begin(), nest.reduce.end());
  for (const Axis& axis : nest.axes) nest.unrolled.push_back(indexes_table(nest.body, axis.name));
  describe_accesses(nest, buffers, 1);
  for (const Expr* part : nest.expressions()) {
    for (const Expr& variable : parts_of(*part, Op::kVariable)) {
      if (std::ranges::count(nest.axes, variable->name, &Axis::name) == 0)
        nest.outer_variables.push_back(variable->name);
    }
  }
  nest.body_operations =
      std::max(operations_in(away_from_padding(joined_dots(nest.body))), nest.reduce.empty() ? 0 : 1);
  nest.tail_operations = operations_in(nest.dtype() == DType::kInt32 ? without_bias(nest.tail) : nest.tail);
  if (nest.shortcut) {
    // Its further additions are taken to have units of their own.
    nest.body_operations = static_cast<int>(summands_of(nest.shortcut->body).size());
    nest.tail_operations += 1 + operations_in(nest.shortcut->correction);
  }
  nest.has_inner_sums = nest.body->op == Op::kMul && !parts_of(nest.body, Op::kDot).empty();
  nest.has_loose_products = std::ranges::any_of(parts_of(nest.body, Op::kDot), [](const Expr& product) {
    return !instruction_of(product).accumulates;
  });
  for (size_t i = 0; i < kUsualShares.size() && !are_fixed(extents_of(nest.axes)); ++i)
    nest.samples.push_back(sampled(nest, buffers, kUsualShares[i]));
  return nest;
}

}  // namespace autotune
