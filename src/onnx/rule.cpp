#include "onnx/rule.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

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

}  // namespace

const Value& Call::value(size_t input) const {
  require(has(input), "input {} is missing", input);
  return graph_[node.inputs[input]];
}

const Shape& Call::shape(size_t input) const {
  if (!value(input).shape) throw Undecided{};
  return *value(input).shape;
}

const Shape& Call::shape(size_t input, int64_t least_rank, int64_t most_rank) const {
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

bool Call::known(size_t input) const {
  return value(input).data && element_count(shape(input)) <= kMostElementsRead;
}

std::optional<double> Call::distance(size_t from, size_t to) const {
  const auto [first, first_added] = origin_of(graph_, node.input(from));
  const auto [second, second_added] = origin_of(graph_, node.input(to));
  return first == second ? std::optional(second_added - first_added) : std::nullopt;
}

const Tensor& Call::data(size_t input) const {
  const Value& source = value(input);
  TensorPtr& tensor = loaded_[node.inputs[input]];
  if (tensor) return *tensor;
  if (!source.shape) throw Undecided{};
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

int64_t Call::integer(size_t input) const {
  require(data(input).size() == 1, "input '{}' should have one element", value(input).name);
  return data(input).integer(0);
}

double Call::real(size_t input) const {
  require(data(input).size() == 1, "input '{}' should have one element", value(input).name);
  return data(input).real(0);
}

int64_t Call::settle_integer(const std::string& attribute, int64_t fallback) {
  node.attributes.try_emplace(attribute, fallback);
  return node.integer(attribute);
}

double Call::settle_real(const std::string& attribute, double fallback) {
  node.attributes.try_emplace(attribute, fallback);
  return node.real(attribute);
}

std::string Call::settle_text(const std::string& attribute, const std::string& fallback) {
  node.attributes.try_emplace(attribute, fallback);
  return node.text(attribute);
}

int64_t Call::settle_axis(std::optional<int64_t> fallback, int64_t rank) {
  const int64_t axis = positive_axis(node.integer("axis", fallback), rank);
  set("axis", axis);
  return axis;
}

void Call::keep_inputs(size_t count) {
  node.inputs.resize(std::min(count, node.inputs.size()));
  while (!node.inputs.empty() && node.inputs.back() == kAbsent) node.inputs.pop_back();
}

void Call::yield(Shape shape, std::optional<ElementType> type) {
  element_count(shape);
  results.push_back({std::move(shape), type ? *type : this->type(0)});
}

void Call::yield(Tensor data) {
  auto tensor = std::make_shared<const Tensor>(std::move(data));
  results.push_back({tensor->shape(), tensor->type(), tensor});
}

int64_t Call::data_size(const std::string& family, std::optional<int64_t> bound, std::string_view what) {
  node.dynamic = true;
  const std::string place =
      fmt::format("{} {} {}", node.name, graph_[node.outputs.back()].name, data_size_count_++);
  return sizes_.take(sizes_.name_at(place, family), bound,
                     fmt::format("{} {} '{}'", what, node.op, node.name));
}

const Rule* rule_for(const Node& node) {
  static const auto kRules = [] {
    std::unordered_map<std::string_view, Rule> rules;
    for (const auto family :
         {elementwise_rules, layout_rules, indexing_rules, window_rules, reduction_rules}) {
      for (const Rule& rule : family())
        expect(rules.emplace(rule.op, rule).second, "an operator has two rules");
    }
    return rules;
  }();
  const auto found = kRules.find(node.op);
  return node.domain.empty() && found != kRules.end() ? &found->second : nullptr;
}

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size overflows: {} + {}", a, b);
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size overflows: {} x {}", a, b);
  return product;
}

int64_t positive_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} among {} dimensions", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints positive_axes(Ints axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = positive_axis(axis, rank);
    require(!seen[axis], "axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& extent = shape[a.size() - b.size() + i];
    if (extent != b[i] && extent != 1 && b[i] != 1) {
      throw InputError(fmt::format("the shapes {} and {} do not broadcast", list_text(a), list_text(b)));
    }
    if (extent == 1) extent = b[i];
  }
  return shape;
}

Ints all_axes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape part_of(const Shape& shape, int64_t begin, int64_t end) {
  end = std::clamp<int64_t>(end, 0, std::ssize(shape));
  return {shape.begin() + std::clamp<int64_t>(begin, 0, end), shape.begin() + end};
}

Shape operator+(Shape front, const Shape& back) {
  for (const int64_t extent : back) front.push_back(extent);
  return front;
}

void same_shape(Call& call) { call.yield(call.shape(0)); }

Ints position_of(int64_t offset, const Shape& shape) {
  Ints position(shape.size());
  for (size_t i = shape.size(); i-- > 0; offset /= shape[i]) position[i] = offset % shape[i];
  return position;
}

int64_t offset_of(const Ints& position, const Shape& shape) {
  int64_t offset = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    offset = offset * shape[i] + (shape[i] == 1 ? 0 : position[position.size() - shape.size() + i]);
  }
  return offset;
}

}  // namespace autotune::graph
