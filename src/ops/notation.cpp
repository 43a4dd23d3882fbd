#include "ops/notation.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/contraction.h"
#include "ir/traverse.h"
#include "ops/limits.h"
#include "ops/notation_products.h"
#include "ops/notation_terms.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

using Kind = Syntax::Kind;
using Mentions = std::vector<const Syntax*>;

constexpr size_t kMaxStatements = 64;
constexpr size_t kMaxIndices = 24;  // of a statement or a tensor

// The parts of a tree that pass a test, from left to right.
void collect(const Syntax& syntax, const std::function<bool(const Syntax&)>& wanted, Mentions& found) {
  if (wanted(syntax)) found.push_back(&syntax);
  for (const Syntax& operand : syntax.operands) collect(operand, wanted, found);
}

Mentions mentions(const Syntax& syntax, const std::function<bool(const Syntax&)>& wanted) {
  Mentions found;
  collect(syntax, wanted, found);
  return found;
}

bool is_name(const Syntax& syntax) { return syntax.kind == Kind::kName; }
bool is_subscript(const Syntax& syntax) { return syntax.kind == Kind::kSubscript; }

bool has_axis(const std::vector<Axis>& axes, const std::string& name) {
  return std::ranges::count(axes, name, &Axis::name) > 0;
}

double points_of(const Stage& stage) {
  double points = 1;
  for (const auto* axes : {&stage.spatial, &stage.reduce}) {
    for (const Axis& axis : *axes) points *= static_cast<double>(axis.extent.most());
  }
  return points;
}

Flops::Loop flops_of(const Stage& stage) {
  size_t operations = stage.reduce.empty() ? 0 : 1;
  for (const Op op :
       {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kMin, Op::kMax, Op::kSelect, Op::kFunction}) {
    operations += parts_of(stage.body, op).size();
  }
  if (integer_factors(stage)) operations = 2;  // zero points do not count
  Flops::Loop loop{static_cast<double>(std::max<size_t>(operations, 1)), extents_of(stage.spatial)};
  for (const Axis& axis : stage.reduce) loop.extents.push_back(axis.extent);
  return loop;
}

class Compiler {
 public:
  explicit Compiler(const NotationSpec& spec)
      : spec_(spec),
        statements_(parse_assignments(spec.text)),
        terms_(spec.text, result_.extents, spec.sizes, arithmetic_type(spec.dtype),
               [this](const Syntax& element) {
                 return load(element, structural_zero(arithmetic_type(spec_.dtype)));
               }) {}

  Notation run() && {
    if (statements_.empty())
      throw InputError("it is empty", "write a statement, such as C[i,j] += A[i,k] * B[k,j]");
    if (statements_.size() > kMaxStatements) {
      refuse(statements_[kMaxStatements].target,
             fmt::format("there may be only {} statements", kMaxStatements));
    }
    find_indices();
    check_ranks();
    find_extents();
    add_inputs();
    std::vector<std::string> texts;
    for (size_t number = 0; number < statements_.size(); ++number) {
      add_stage(number);
      texts.push_back(to_string(statements_[number]));
    }
    result_.text = joined(texts, "; ");
    return std::move(result_);
  }

 private:
  [[noreturn]] void refuse(const Syntax& place, std::string_view cause, std::string hint = {}) const {
    refuse_at(spec_.text, place.position, cause, std::move(hint));
  }

  bool is_index(const Syntax& syntax) const { return is_name(syntax) && indices_.contains(syntax.text); }

  // Of a name that stands alone.
  bool is_index_or_number(const Syntax& name) const {
    return is_index(name) || is_named_number(name.text) || spec_.sizes.contains(name.text);
  }

  Mentions reads_of(const Assignment& statement) const {
    return mentions(statement.value, [&](const Syntax& syntax) {
      return is_subscript(syntax) || (is_name(syntax) && !is_index_or_number(syntax));
    });
  }

  // Every mention of a tensor, in the order of the text.
  Mentions elements() const {
    Mentions all;
    for (const Assignment& statement : statements_) {
      all.push_back(&statement.target);
      for (const Syntax* read : reads_of(statement)) all.push_back(read);
    }
    return all;
  }

  bool reads(const Assignment& statement, const std::string& tensor) const {
    return std::ranges::count(reads_of(statement), tensor, &Syntax::text) > 0;
  }

  bool is_defined_from(size_t first, const std::string& tensor) const {
    return std::any_of(statements_.begin() + static_cast<ptrdiff_t>(first), statements_.end(),
                       [&](const Assignment& statement) { return statement.target.text == tensor; });
  }

  // A name that stands alone is an index if it has an extent or is inside square brackets anywhere. A size
  // keeps its meaning within a sum there.
  void find_indices() {
    for (const auto& [name, extent] : spec_.extents) indices_.insert(name);
    for (const Assignment& statement : statements_) {
      Mentions subscripts = mentions(statement.value, is_subscript);
      subscripts.push_back(&statement.target);
      for (const Syntax* subscript : subscripts) {
        for (const Syntax& index : subscript->operands) {
          for (const Syntax* name : mentions(index, is_name)) {
            if (name == &index || !spec_.sizes.contains(name->text)) indices_.insert(name->text);
          }
        }
      }
    }
  }

  void check_ranks() {
    std::map<std::string, size_t> ranks;
    for (const auto& [name, shape] : spec_.shapes) ranks[name] = shape.size();
    for (const Syntax* element : elements()) {
      const std::string& name = element->text;
      const size_t rank = element->operands.size();
      if (rank > kMaxIndices)
        refuse(*element, fmt::format("a tensor may have only {} dimensions", kMaxIndices));
      if (const size_t known = ranks.emplace(name, rank).first->second; known != rank) {
        refuse(*element,
               fmt::format("{} has rank {} here, but {} {}", name, rank, known,
                           spec_.shapes.contains(name) ? "in its shape" : "before"),
               "give one index for each dimension");
      }
      result_.tensors.insert(name);
    }
  }

  void take_extents_from_shape(const Syntax& element, const Dims& shape) {
    for (size_t d = 0; d < shape.size(); ++d) {
      const Syntax& index = element.operands[d];
      if (!is_name(index) || spec_.extents.contains(index.text)) continue;
      if (const Dim& known = result_.extents.emplace(index.text, shape[d]).first->second; known != shape[d]) {
        refuse(index,
               fmt::format("the shapes give {} an extent of {} here, but of {} before", index.text, shape[d],
                           known),
               "correct the shapes, or add it to \"extents\"");
      }
    }
  }

  void find_extents() {
    for (const Syntax* element : elements()) {
      const auto given = spec_.shapes.find(element->text);
      if (given != spec_.shapes.end()) take_extents_from_shape(*element, given->second);
    }
    for (const Assignment& statement : statements_) {
      if (is_name(statement.target) && is_index_or_number(statement.target)) {
        refuse(statement.target,
               fmt::format("{} is an index or a number, so it cannot be assigned to", statement.target.text),
               "give the result another name");
      }
      for (const Syntax* side : {&statement.target, &statement.value}) {
        for (const Syntax* index : mentions(*side, [&](const Syntax& part) { return is_index(part); })) {
          const auto given = spec_.extents.find(index->text);
          if (given != spec_.extents.end()) result_.extents.insert(*given);
          if (result_.extents.contains(index->text)) continue;
          refuse(*index, fmt::format("the index {} has no extent", index->text),
                 fmt::format(R"(add it to "extents", as in {{"{}": 64}})", index->text));
        }
      }
    }
  }

  void add_inputs() {
    std::vector<std::string> order;
    Shapes reached;
    for (const Syntax* element : elements()) {
      if (is_defined_from(0, element->text)) continue;
      const auto [entry, is_new] = reached.emplace(element->text, Dims(element->operands.size()));
      if (is_new) order.push_back(element->text);
      for (size_t d = 0; d < element->operands.size(); ++d) {
        const Dim reach = terms_.reach(element->operands[d]);
        entry->second[d] = max(entry->second[d], reach.most() < 1 ? Dim(1) : reach);
      }
    }
    for (const std::string& name : order) {
      const Dims& shape = spec_.shapes.contains(name) ? spec_.shapes.at(name) : reached[name];
      if (shape != reached[name]) result_.shapes[name] = shape;
      const Role role = spec_.constants.contains(name) ? Role::kConstant : Role::kInput;
      Tensor input{name, shape, role, spec_.dtypes.contains(name) ? spec_.dtypes.at(name) : spec_.dtype};
      if (spec_.value_ranges.contains(name)) input.values = spec_.value_ranges.at(name);
      latest_[name] = result_.compute.add(std::move(input));
    }
  }

  Expr load(const Syntax& element, const Expr& fill) const {
    const auto found = latest_.find(element.text);
    if (found == latest_.end()) {
      refuse(element, fmt::format("{} is used before it is defined", element.text),
             "define it in an earlier statement, or give the input and the result different names");
    }
    const Dims& shape = result_.compute.tensors[found->second].shape;
    std::vector<Expr> indices;
    double reach = 1;  // offsets are calculated for padding too
    for (size_t d = 0; d < shape.size(); ++d) {
      const Range range = indices.emplace_back(terms_.index(element.operands[d]))->range;
      if (range.most < 0 || range.least >= shape[d].most()) {
        refuse(element.operands[d], fmt::format("this index is never within 0 to {}", shape[d].most() - 1));
      }
      reach *= static_cast<double>(std::max({shape[d].most(), range.most, -range.least}));
    }
    refuse_oversized(element, reach);
    return result_.compute.at(found->second, indices, fill);
  }

  void refuse_oversized(const Syntax& tensor, double elements) const {
    if (elements <= kMaxElements) return;
    refuse(tensor, fmt::format("{:.3g} elements are too large for any memory", elements),
           "make the task smaller");
  }

  Reduction reduction_of(const Assignment& statement) const {
    if (statement.sign == "=" || statement.sign == "+=") return Reduction::kSum;
    if (statement.sign == "max=") return Reduction::kMax;
    if (statement.sign == "min=") return Reduction::kMin;
    if (statement.sign == "*=") return Reduction::kProduct;
    refuse_at(spec_.text, statement.position, fmt::format("index notation has no {}", statement.sign),
              "the assignments are =, +=, *=, max= and min=");
  }

  std::vector<Axis> spatial_axes(const Syntax& target) const {
    std::vector<Axis> axes;
    for (const Syntax& index : target.operands) {
      if (!is_name(index)) {
        refuse(index, "an index on the left is a plain name",
               "do the arithmetic in the indices on the right");
      }
      if (has_axis(axes, index.text)) {
        refuse(index, fmt::format("the index {} is on the left twice", index.text),
               "for a diagonal, write where(i == j, ..., 0)");
      }
      axes.push_back({index.text, result_.extents.at(index.text)});
    }
    return axes;
  }

  std::vector<Axis> reduce_axes(const Assignment& statement, const std::vector<Axis>& spatial) const {
    std::vector<Axis> axes;
    for (const Syntax* index :
         mentions(statement.value, [&](const Syntax& part) { return is_index(part); })) {
      if (has_axis(spatial, index->text) || has_axis(axes, index->text)) continue;
      if (statement.sign == "=") {
        refuse(*index, fmt::format("the index {} is not on the left, and = reduces nothing", index->text),
               "add it on the left, or reduce over it with +=, *=, max= or min=");
      }
      if (spatial.size() + axes.size() == kMaxIndices) {
        refuse(*index, fmt::format("a statement may have only {} indices", kMaxIndices));
      }
      axes.push_back({index->text, result_.extents.at(index->text)});
    }
    return axes;
  }

  Stage stage_of(const Assignment& statement) const {
    Stage stage{.spatial = spatial_axes(statement.target), .reduction = reduction_of(statement)};
    stage.indices = indices_of(stage.spatial);
    stage.reduce = reduce_axes(statement, stage.spatial);
    if (stage.reduce.empty()) stage.reduction = Reduction::kSum;
    refuse_oversized(statement.target, points_of({.spatial = stage.spatial}));
    if (points_of(stage) > kMaxIterations) {
      refuse(statement.target, fmt::format("{:.3g} operations are too many to count", points_of(stage)),
             "make the task smaller");
    }
    stage.body = is_subscript(statement.value)
                     ? load(statement.value, identity_of(stage.reduction, arithmetic_type(spec_.dtype)))
                     : terms_.value(statement.value);
    const bool accumulates = stage.reduction == Reduction::kSum || stage.reduction == Reduction::kProduct;
    if (accumulates && !stage.reduce.empty()) stage.body = widened_integer(stage.body);
    hoist_steady_factor(result_.compute, stage);
    return stage;
  }

  void check_target(const Assignment& statement, const Dims& shape) const {
    const Syntax& target = statement.target;
    if (spec_.constants.contains(target.text)) {
      refuse(target, fmt::format("{} is defined here, so it cannot be a constant", target.text),
             "only inputs go in \"constants\"");
    }
    if (latest_.contains(target.text) && (statement.sign != "=" || !reads(statement, target.text))) {
      refuse(target, fmt::format("{} is already defined", target.text),
             fmt::format("a reduction needs no starting value; to change a result, write {0} = {0} + ...",
                         to_string(target)));
    }
    const auto given = spec_.shapes.find(target.text);
    for (size_t d = 0; given != spec_.shapes.end() && d < shape.size(); ++d) {
      if (given->second[d] == shape[d]) continue;
      refuse(target.operands[d],
             fmt::format("this index has the extent {}, but the shape of {} has {}", shape[d], target.text,
                         given->second[d]),
             "a statement writes the whole of its tensor");
    }
  }

  void add_stage(size_t number) {
    const Assignment& statement = statements_[number];
    const std::string& name = statement.target.text;
    Stage stage = stage_of(statement);
    const DType result = apply_tail(stage.tail, reduced(stage.dtype()))->dtype();
    Tensor tensor{name, extents_of(stage.spatial), Role::kOutput, is_float(result) ? spec_.dtype : result};
    check_target(statement, tensor.shape);
    result_.flops.loops.push_back(flops_of(stage));

    if (number + 1 == statements_.size()) {
      const Axis last = stage.spatial.empty() ? Axis() : stage.spatial.back();
      add_output_stage(result_.compute, std::move(stage), spec_.epilogue, tensor,
                       {last.index(), last.extent});
      return;
    }
    const auto later = std::span(statements_).subspan(number + 1);
    if (std::ranges::any_of(later, [&](const Assignment& other) { return reads(other, name); })) {
      tensor.role = Role::kTemporary;
      tensor.dtype = arithmetic_type(tensor.dtype);
    }
    if (is_defined_from(number + 1, name)) tensor.name = fmt::format("{}'{}", name, number + 1);
    stage.output = latest_[name] = result_.compute.add(std::move(tensor));
    result_.compute.stages.push_back(std::move(stage));
  }

  const NotationSpec& spec_;
  std::vector<Assignment> statements_;
  Notation result_;
  TermReader terms_;
  std::set<std::string> indices_;
  std::map<std::string, TensorId> latest_;  // what each name stands for so far
};

}  // namespace

Notation compile_notation(const NotationSpec& spec) { return Compiler(spec).run(); }

}  // namespace autotune
