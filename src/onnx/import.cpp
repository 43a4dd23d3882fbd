#include "onnx/import.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "onnx/flattener.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

std::optional<int64_t> parse_extent(std::string_view text) {
  const std::optional<int64_t> extent = parse_number<int64_t>(text);
  return extent >= 0 ? extent : std::nullopt;
}

std::optional<Shape> parse_shape(std::string_view text) {
  Shape shape;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("x,", start), text.size());
    const std::optional<int64_t> extent = parse_extent(text.substr(start, end - start));
    if (!extent) return std::nullopt;
    shape.push_back(*extent);
    start = end + 1;
  }
  return shape;
}

std::optional<double> parse_value(std::string_view text) {
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  const std::optional<double> value = parse_number<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

template <typename T>
std::map<std::string, T> parse_flags(std::string_view flag, std::span<const std::string> texts,
                                     std::optional<T> (*parse)(std::string_view), std::string_view form) {
  std::map<std::string, T> values;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');  // a name may hold one too
    const std::optional<T> value =
        equals == std::string::npos || equals == 0 ? std::nullopt : parse(text.substr(equals + 1));
    if (!value)
      throw InputError(fmt::format("{}: cannot read '{}'", flag, text),
                       fmt::format("write {} {}", flag, form));
    const auto [entry, is_new] = values.emplace(text.substr(0, equals), *value);
    if (!is_new && entry->second != *value) {
      throw InputError(fmt::format("{}: '{}' is given two values", flag, entry->first), "give it once");
    }
  }
  return values;
}

void check_dim_flags(const ModelOptions& options, const BoundInputs& inputs, const Graph& graph) {
  std::vector<std::string> names;
  for (const auto& [name, extent] : inputs.dims) names.push_back(name);
  for (const DataSize& size : graph.data_sizes) {
    names.push_back(size.name);
    require(size.source != DataSize::Source::kFlag || size.value > 0, "--dim: '{}' must be at least 1",
            size.name);
  }
  for (const auto& [name, extent] : options.dims) {
    if (std::ranges::count(names, name) == 0)
      refuse_name("--dim", name, "open dimension or data-dependent size", names);
  }
}

void note_missing_weights(Graph& graph) {
  std::set<std::string> files;
  for (const Value& value : graph.values) files.insert(value.missing_file);
  files.erase("");
  if (files.empty()) return;
  graph.notes.push_back(fmt::format(
      "the weights in '{}'{} are missing or cut short; tuning needs only their shapes", *files.begin(),
      files.size() > 1 ? fmt::format(" and {} more files", files.size() - 1) : ""));
}

Graph import_model(const SourceModel& model, const ModelOptions& options) {
  const BoundInputs inputs = bind_inputs(model.graph, options);
  Sizes sizes;
  Folder folder;
  Graph graph = sizes.settle(options.dims, [&] { return Flattener(model, sizes, folder).flatten(inputs); });
  check_dim_flags(options, inputs, graph);
  note_missing_weights(graph);
  return graph;
}

}  // namespace

ModelOptions parse_model_options(std::span<const std::string> shapes, std::span<const std::string> dims,
                                 std::span<const std::string> values) {
  return {parse_flags("--shape", shapes, parse_shape,
                      "INPUT=1x3x224x224, with whole numbers that are not negative"),
          parse_flags("--dim", dims, parse_extent, "NAME=N, with a whole number that is not negative"),
          parse_flags("--value", values, parse_value, "INPUT=NUMBER")};
}

Graph import_onnx(const std::string& path, const ModelOptions& options) {
  std::optional<std::string> bytes = read_file_of_at_most(path, INT32_MAX);
  if (!bytes) {
    throw InputError(display_name(path) + ": the file is larger than the 2 GiB that an ONNX model can be",
                     "give the .onnx file, with its weights saved as external data");
  }
  try {
    return import_model(read_model(path, std::move(*bytes)), options);
  } catch (const InputError& error) {
    // Names in the message come from the file.
    throw InputError(display_name(path) + ": " + printable(error.what()), printable(error.hint()));
  }
}

}  // namespace autotune::graph
