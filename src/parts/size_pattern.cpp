#include "parts/size_pattern.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "onnx/graph_builder.h"
#include "onnx/import.h"
#include "parts/widening.h"

namespace autotune::parts {
namespace {

constexpr int64_t kMostDecidingElements = 64;
constexpr int64_t kLargestSize = INT32_MAX;
// In a form, for an element that is among the numbers. Any other is there as the bits of a double.
constexpr int64_t kWholeNumber = 0;

void add_element(DType type, const std::byte* element, Sample& sample) {
  const double real = decode_one(type, element);
  int64_t whole = 0;
  if (size_of(type) == sizeof whole && !is_float(type)) {
    std::memcpy(&whole, element, sizeof whole);
  } else if (std::abs(real) <= 0x1p53 && real == std::trunc(real) && (real != 0 || !std::signbit(real))) {
    whole = static_cast<int64_t>(real);
  } else {
    return sample.form.push_back(std::bit_cast<int64_t>(real));
  }
  sample.form.push_back(kWholeNumber);
  sample.numbers.push_back(whole);
}

// Writes the piece's inputs as the pattern has them.
class InputWriter {
 public:
  InputWriter(const SizePattern& pattern, graph::SourceGraph& graph)
      : graph_(graph), form_(pattern.form.begin()), slot_(pattern.slots.begin()) {}

  void add_input(graph::Declared input) {
    input.dims.emplace();
    for (int64_t rank = *form_++; rank > 0; --rank) {
      const auto [factor, size] = *slot_++;
      input.dims->push_back(size ? graph::DeclaredDim{{}, size_name(*size)} : graph::DeclaredDim{factor});
    }
    graph_.inputs.push_back(std::move(input));
  }

  // As nodes that make it from constants and the stand-ins' shapes. The importer folds those.
  void add_deciding(const graph::Declared& input) {
    const int64_t rank = *form_++;
    const Ints shape(form_, form_ + rank);
    form_ += rank;
    const int64_t to = input.type.number();
    std::vector<std::string> elements{constant(graph::Literal::of_ints({}, {0}, input.type))};
    for (int64_t left = graph::element_count(dims_of(shape)); left > 0; --left) {
      if (const int64_t bits = *form_++; bits != kWholeNumber) {
        elements.push_back(
            constant(graph::Literal::of_reals({std::bit_cast<double>(bits)}, {1}, input.type)));
      } else if (const auto [factor, size] = *slot_++; !size) {
        elements.push_back(constant(graph::Literal::of_ints({factor}, {1}, input.type)));
      } else {
        const std::string length = node("Shape", {stand_in_name(*size)});
        elements.push_back(
            node("Cast", {factor < 0 ? node("Neg", {length}) : length}, {{"to", {graph::Attribute(to)}}}));
      }
    }
    const std::string flat = node("Concat", elements, {{"axis", {graph::Attribute(int64_t{0})}}});
    if (rank != 1) node("Reshape", {flat, constant(graph::Literal::of_ints(shape, {rank}))});
    nodes_.back().outputs = {input.name};
  }

  void add_stand_in(size_t size) {
    graph_.inputs.push_back({stand_in_name(size), DType::kUInt8, {{{{}, size_name(size)}}}});
  }

  void finish() { graph_.nodes.insert(graph_.nodes.begin(), nodes_.begin(), nodes_.end()); }

 private:
  static std::string stand_in_name(size_t size) { return own_name(size_name(size)); }

  std::string constant(graph::Literal literal) {
    const std::string name = own_name("constant " + std::to_string(graph_.initializers.size()));
    return graph_.initializers.emplace_back(constant_value(std::move(literal), name)).name;
  }

  std::string node(const std::string& op, std::vector<std::string> inputs,
                   graph::SourceAttributes attributes = {}) {
    const std::string name = "size " + std::to_string(nodes_.size());
    nodes_.push_back({.op = op,
                      .name = name,
                      .inputs = std::move(inputs),
                      .outputs = {own_name(name)},
                      .attributes = std::move(attributes)});
    return own_name(name);
  }

  graph::SourceGraph& graph_;
  Ints::const_iterator form_;
  std::vector<SizePattern::Slot>::const_iterator slot_;
  std::vector<graph::SourceNode> nodes_;
};

}  // namespace

std::optional<Sample> sample_of(std::span<const ArrayView> inputs, const DecidingInputs& deciding) {
  Sample sample;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto [data, shape] = inputs[i];
    const std::optional<DType> type = deciding[i];
    sample.form.push_back(std::ssize(shape));
    Ints& extents = type ? sample.form : sample.numbers;
    extents.insert(extents.end(), shape.begin(), shape.end());
    if (!type) continue;
    int64_t elements = 1;
    for (const int64_t extent : shape) elements *= extent;
    if (elements > kMostDecidingElements) return std::nullopt;
    for (int64_t at = 0; at < elements; ++at)
      add_element(*type, static_cast<const std::byte*>(data) + at * size_of(*type), sample);
  }
  return sample;
}

SizePattern SizePattern::only(const Sample& sample) {
  SizePattern pattern{sample.form};
  for (const int64_t number : sample.numbers) pattern.slots.push_back({number});
  return pattern;
}

std::optional<Ints> SizePattern::sizes_in(const Sample& sample) const {
  if (sample.form != form) return std::nullopt;
  Ints values(sizes.size(), -1);
  for (size_t i = 0; i < slots.size(); ++i) {
    const auto [factor, size] = slots[i];
    const int64_t number = sample.numbers[i];
    if (size ? number < -kLargestSize : number != factor) return std::nullopt;
    if (!size) continue;
    const int64_t value = number * factor;
    if (value < sizes[*size].least || value > sizes[*size].most) return std::nullopt;
    if (const int64_t earlier = std::exchange(values[*size], value); earlier >= 0 && earlier != value)
      return std::nullopt;
  }
  return values;
}

std::optional<SizePattern> SizePattern::widened(const Sample& sample, int64_t headroom) const {
  if (sample.form != form) return std::nullopt;
  SizePattern wider{form};
  // By the size or the number that a slot was, and its value now.
  std::map<std::tuple<std::optional<int32_t>, int64_t, int64_t>, int32_t> known;
  const auto fits = [](int64_t number) { return number >= -kLargestSize && number <= kLargestSize; };
  for (size_t i = 0; i < slots.size(); ++i) {
    const auto [factor, size] = slots[i];
    const int64_t number = sample.numbers[i];
    if (!size && number == factor) {
      wider.slots.push_back(slots[i]);
      continue;
    }
    if (!fits(number) || !fits(factor) || number * factor < 0) return std::nullopt;
    const int64_t value = std::abs(number), before = size ? sizes[*size].largest_met : std::abs(factor);
    const auto [place, is_new] = known.try_emplace({size, before, value}, wider.sizes.size());
    wider.slots.push_back({number < 0 || factor < 0 ? -1 : 1, place->second});
    if (!is_new) continue;
    const int64_t largest = std::max(value, before);
    const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(largest)));
    wider.sizes.push_back({std::min({size ? sizes[*size].least : before, value, int64_t{1}}),
                           std::min(rounded * headroom, kLargestSize), largest});
  }
  return wider;
}

std::string size_name(size_t size) { return "n" + std::to_string(size); }

SizeValues named_sizes(const Ints& values) {
  SizeValues named;
  for (size_t size = 0; size < values.size(); ++size) named[size_name(size)] = values[size];
  return named;
}

graph::Graph graph_for(const Piece& piece, const DecidingInputs& deciding, const SizePattern& pattern) {
  graph::SourceModel model = piece.model;
  model.reads_as_onnx_runtime = true;
  widen_float16(model.graph);
  model.graph.declared.clear();  // a host's shapes may be stale, and none is needed
  for (graph::Value& initializer : model.graph.initializers)
    attach_bytes(initializer, [bytes = piece.constants.at(initializer.name)] { return std::string(bytes); });
  const std::vector<graph::Declared> inputs = std::exchange(model.graph.inputs, {});
  InputWriter writer(pattern, model.graph);
  for (size_t i = 0; i < inputs.size(); ++i)
    deciding[i] ? writer.add_deciding(inputs[i]) : writer.add_input(inputs[i]);
  graph::ModelOptions options{.trusts_names = true};
  for (size_t size = 0; size < pattern.sizes.size(); ++size) {
    writer.add_stand_in(size);
    options.dims[size_name(size)] = {pattern.sizes[size].least, pattern.sizes[size].most};
  }
  writer.finish();
  return import_model(model, options);
}

}  // namespace autotune::parts
