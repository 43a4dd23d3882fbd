#include "onnx/inference.h"

#include <algorithm>
#include <set>

#include "onnx/exact_formulas.h"
#include "onnx/short_formulas.h"

namespace autotune::graph {
namespace {

constexpr int64_t kMostElementsRead = 1 << 16;

// Follows a single number back through reshapes and added constants: where it comes from, and what was added.
std::pair<ValueId, double> origin_of(const Graph& graph, ValueId id) {
  double added = 0;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->output(0) != id || !graph[id].shape || node->dynamic) continue;
    if (node->is("Add") && node->inputs.size() == 2 && node->inputs[0] != kAbsent) {
      const size_t constant = graph[node->inputs[0]].constant ? 0 : 1;
      const std::optional<double> term = graph[node->inputs[constant]].scalar();
      if (!term) break;
      added += *term;
      id = node->inputs[1 - constant];
    } else if (node->is("Unsqueeze") || node->is("Squeeze") || node->is("Reshape") || node->is("Cast")) {
      if (node->input(0) == kAbsent) break;
      id = node->inputs[0];
    }
  }
  return {id, added};
}

// "height and width"
std::string sources_text(const std::vector<Expr>& formulas) {
  std::set<std::string> names;
  for (const Expr& formula : formulas) {
    for (const OpenSize& size : sizes_of(formula)) names.insert(size.name);
  }
  return fmt::format("{}", fmt::join(names, " and "));
}

}  // namespace

const Value& Inference::value(size_t input) const {
  require(has(input), "input {} is missing", input);
  return graph_[node.inputs[input]];
}

Dims Inference::shape(size_t input) const {
  if (!value(input).shape) throw Undecided{};
  return *value(input).shape;
}

Dims Inference::shape(size_t input, int64_t least_rank, int64_t most_rank) const {
  if (rank(input) < least_rank || rank(input) > most_rank) {
    throw InputError(fmt::format("input '{}' has the shape {}, but needs {}{} dimensions", value(input).name,
                                 list_text(shape(input)),
                                 least_rank == most_rank    ? ""
                                 : rank(input) < least_rank ? "at least "
                                                            : "at most ",
                                 std::clamp(rank(input), least_rank, most_rank)));
  }
  return shape(input);
}

bool Inference::known(size_t input) const {
  return value(input).data && count_of(shape(input)).most() <= kMostElementsRead;
}

std::optional<Dims> Inference::stored_shape(size_t output) const {
  return node.output(output) == kAbsent ? std::nullopt : graph_[node.outputs[output]].shape;
}

std::optional<double> Inference::distance(size_t from, size_t to) const {
  const auto [first, first_added] = origin_of(graph_, node.input(from));
  const auto [second, second_added] = origin_of(graph_, node.input(to));
  return first == second ? std::optional(second_added - first_added) : std::nullopt;
}

const Literal& Inference::data(size_t input) const {
  const Value& source = value(input);
  LiteralPtr& tensor = loaded_[node.inputs[input]];
  if (tensor) return *tensor;
  if (!source.shape) throw Undecided{};
  if (source.formulas)
    throw NeedsFixedSize(fmt::format("its input '{}' must be the same in every call, but follows from {}",
                                     source.name, sources_text(*source.formulas)));
  if (!known(input)) {
    const std::string why = !source.missing_file.empty()
                                ? "is in the missing file '" + source.missing_file + "'"
                            : source.constant ? "is a constant that cannot be worked out"
                                              : "depends on the model's data";
    throw Undecided{fmt::format("its shape follows from '{}', which {}", source.name, why)};
  }
  tensor = source.data();
  return *tensor;
}

Dims Inference::dims(size_t input) const {
  const Value& source = value(input);
  if (!source.formulas) return dims_of(ints(input));
  Dims dims;
  for (const Expr& element : *source.formulas) {
    const std::optional<Dim> formula = whole_formula(element);
    if (!formula) {
      throw NeedsFixedSize(
          fmt::format("its input '{}' follows from {}, but not by a formula of whole numbers", source.name,
                      sources_text({element})));
    }
    dims.push_back(*formula);
  }
  return dims;
}

Dim Inference::dim(size_t input) const {
  const Dims all = dims(input);
  require(all.size() == 1, "input '{}' should have one element", value(input).name);
  return all[0];
}

int64_t Inference::integer(size_t input) const {
  require(data(input).size() == 1, "input '{}' should have one element", value(input).name);
  return data(input).integer(0);
}

double Inference::real(size_t input) const {
  require(data(input).size() == 1, "input '{}' should have one element", value(input).name);
  return data(input).real(0);
}

int64_t Inference::settle_integer(const std::string& attribute, int64_t fallback) {
  node.attributes.try_emplace(attribute, fallback);
  return node.integer(attribute);
}

double Inference::settle_real(const std::string& attribute, double fallback) {
  node.attributes.try_emplace(attribute, fallback);
  return node.real(attribute);
}

std::string Inference::settle_text(const std::string& attribute, const std::string& fallback) {
  node.attributes.try_emplace(attribute, fallback);
  return node.text(attribute);
}

int64_t Inference::settle_axis(std::optional<int64_t> fallback, int64_t rank) {
  const int64_t axis = positive_axis(node.integer("axis", fallback), rank);
  set("axis", axis);
  return axis;
}

void Inference::keep_inputs(size_t count) {
  node.inputs.resize(std::min(count, node.inputs.size()));
  while (!node.inputs.empty() && node.inputs.back() == kAbsent) node.inputs.pop_back();
}

ElementType Inference::type_named(std::string_view attribute, ElementType fallback) const {
  const int64_t number = node.integer(attribute, 0);
  return number == 0 ? fallback : ElementType::numbered(number);
}

void Inference::yield(const Dims& shape, std::optional<ElementType> type) {
  if (std::ranges::any_of(shape, is_too_long))
    throw NeedsFixedSize("an extent of its result is too long a formula of the sizes");
  count_of(shape);
  Shape extents;
  for (const Dim& extent : shape) {
    if (extent.least() < 0)
      require_sizes(at_least(extent, 0),
                    fmt::format("the shape {} has a negative dimension", list_text(shape)));
    extents.push_back(max(extent, Dim(0)));
  }
  results.push_back({std::move(extents), type ? *type : this->type(0)});
}

void Inference::yield_reshaped(const Dims& shape) {
  keep_inputs(1);
  node.attributes.clear();
  yield(shape);
}

void Inference::yield_extents(const Dims& extents, const Shape& shape) {
  if (are_fixed(extents)) return yield_constant(Literal::of_ints(fixed(extents), shape));
  results.push_back({.shape = shape, .type = DType::kInt64, .extents = extents});
}

void Inference::yield_constant(Literal data) {
  auto literal = std::make_shared<const Literal>(std::move(data));
  results.push_back({literal->shape(), literal->type(), literal});
}

Dim Inference::data_size(const std::string& family, const std::optional<Dim>& bound, std::string_view what) {
  node.dynamic = true;
  const std::string place =
      fmt::format("{} {} {}", node.name, graph_[node.outputs.back()].name, data_size_count_++);
  return sizes_.take(sizes_.name_at(place, family), bound ? std::optional(bound->most()) : std::nullopt,
                     fmt::format("{} {} '{}'", what, node.op, node.name));
}

}  // namespace autotune::graph
