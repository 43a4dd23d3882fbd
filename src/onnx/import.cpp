#include "onnx/import.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/sizes_text.h"
#include "onnx/channels_last.h"
#include "onnx/earlier_sizes.h"
#include "onnx/flattener.h"
#include "onnx/integer_forms.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

void check_dim_flags(const ModelOptions& options, const BoundInputs& inputs, const Graph& graph) {
  std::vector<std::string> names;
  for (const auto& [name, extent] : inputs.dims) names.push_back(name);
  for (const DataSize& size : graph.data_sizes) {
    if (const auto flag = options.dims.find(size.name);
        flag != options.dims.end() && !flag->second.is_fixed()) {
      throw InputError(
          fmt::format("--dim: '{}' depends on data ({}), so it takes no range", size.name, size.origin),
          "give it one value");
    }
    names.push_back(size.name);
    require(size.source != DataSize::Source::kFlag || size.value > 0, "--dim: '{}' must be at least 1",
            size.name);
  }
  for (const auto& [name, extent] : options.dims) {
    if (std::ranges::count(names, name) == 0 && !dim_named(inputs, name))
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

// Before any time goes into tuning a range of which the model takes only a part.
void note_refused_sizes(Graph& graph, size_t first_rule) {
  constexpr int64_t kSizesTried = 64;
  for (int64_t step = 0; step <= kSizesTried && graph.scalar_sizes.empty(); ++step) {
    SizeValues sizes;
    for (const auto& [name, range] : graph.sizes)
      sizes[name] = step < kSizesTried ? std::min(range.least + step, range.most) : range.most;
    for (const SizeRule& rule : graph.rules | std::views::drop(first_rule)) {
      if (holds_at(rule.holds, sizes)) continue;
      graph.notes.push_back(
          fmt::format("some calls are refused, such as {}: {}", sizes_text(sizes), rule.message));
      return;
    }
  }
}

void set_typical(Graph& graph, const ModelOptions& options, const BoundInputs& inputs) {
  for (const auto& [name, values] : options.typical) {
    const std::optional<Dim> dim = dim_named(inputs, name);
    std::vector<std::string> names;
    for (const OpenSize& size : graph.sizes) names.push_back(size.name);
    if (!dim) refuse_name("--typical", name, "dimension with a range", names);
    for (const int64_t value : values) {
      if (value >= dim->least() && value <= dim->most()) continue;
      throw InputError(fmt::format("--typical: {} is outside the range of '{}', which is {}..{}", value, name,
                                   dim->least(), dim->most()),
                       "name sizes within the range, or widen it with --dim or --shape");
    }
    if (dim->is_fixed()) continue;
    const std::optional<OpenSize> size = plain_size(*dim);
    if (!size) {
      throw InputError(fmt::format("--typical: '{}' follows from other sizes: it is {}", name, *dim),
                       "give typical values of those");
    }
    Ints& typical = graph.typical[size->name];
    std::set<int64_t> distinct(values.begin(), values.end());
    distinct.insert(typical.begin(), typical.end());
    typical.assign(distinct.begin(), distinct.end());
  }
}

void note_size_flags(Graph& graph, const ModelOptions& given, const ModelOptions& options) {
  graph.size_flags = size_flags_of(options);
  std::vector<std::string> taken = graph.size_flags;
  for (const std::string& flag : size_flags_of(given)) std::erase(taken, flag);
  if (!taken.empty()) graph.notes.push_back("as in the log's last run: " + joined(taken, " "));
}

// Names in a message come from the file.
auto naming_file(const std::string& path, const auto& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(display_name(path) + ": " + printable(error.what()), printable(error.hint()));
  }
}

}  // namespace

Graph import_model(const SourceModel& model, const ModelOptions& given) {
  const ModelOptions options = with_earlier_sizes(model.graph, given);
  SizeValues numbers;
  for (const auto& [name, range] : options.dims) numbers[name] = range.most;
  Folder folder;
  const auto build = [&](const BoundInputs& inputs, std::vector<Equality>& equalities) {
    Sizes sizes;
    return sizes.settle(numbers, [&] {
      equalities.clear();
      return Flattener(model, sizes, folder, equalities).flatten(inputs);
    });
  };
  auto [inputs, graph] = bind_inputs(model.graph, options, build);
  check_dim_flags(options, inputs, graph);
  set_typical(graph, options, inputs);
  note_refused_sizes(graph, inputs.rules.size());
  note_missing_weights(graph);
  note_size_flags(graph, given, options);
  cancel_layout_transposes(graph);
  prefer_integer_forms(graph);
  return std::move(graph);
}

SourceModel read_onnx(const std::string& path) {
  std::optional<std::string> bytes = read_file_of_at_most(path, INT32_MAX);
  if (!bytes) {
    throw InputError(display_name(path) + ": the file is larger than the 2 GiB that an ONNX model can be",
                     "give the .onnx file, with its weights saved as external data");
  }
  return naming_file(path, [&] { return read_model(path, std::move(*bytes)); });
}

Graph import_onnx(const std::string& path, const SourceModel& model, const ModelOptions& options) {
  return naming_file(path, [&] { return import_model(model, options); });
}

Graph import_onnx(const std::string& path, const ModelOptions& options) {
  return import_onnx(path, read_onnx(path), options);
}

}  // namespace autotune::graph
