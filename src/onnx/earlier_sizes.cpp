#include "onnx/earlier_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "onnx/inputs.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

// They come from a workload's description, which is free text.
ModelOptions options_in(const std::vector<std::string>& flags) {
  std::map<std::string, std::vector<std::string>> values;
  for (const std::string& flag : flags) {
    const size_t space = flag.find(' ');
    if (space != std::string::npos) values[flag.substr(0, space)].push_back(flag.substr(space + 1));
  }
  try {
    return parse_model_options(values["--shape"], values["--dim"], {}, values["--typical"]);
  } catch (const InputError&) {
    return {};
  }
}

// Under either spelling; or null.
const auto* entry_for(const auto& by_name, const std::string& label) {
  const auto found = by_name.contains(label) ? by_name.find(label) : by_name.find(size_name(label));
  return found != by_name.end() ? &*found : nullptr;
}

struct OpenAxis {
  const Declared* input;
  size_t axis;
  std::string label;
};

std::vector<OpenAxis> open_axes_of(const SourceGraph& graph, const ModelOptions& options) {
  std::set<std::string> initialized;
  for (const Value& initializer : graph.initializers) initialized.insert(initializer.name);
  std::vector<OpenAxis> axes;
  for (const Declared& input : graph.inputs) {
    if (initialized.contains(input.name) || options.values.contains(input.name)) continue;
    for (size_t axis = 0; input.dims && axis < input.dims->size(); ++axis) {
      if (!(*input.dims)[axis].extent) axes.push_back({&input, axis, label_of(input, axis)});
    }
  }
  return axes;
}

// What `options` make of a dimension, by its name or on any input.
std::optional<ExtentRange> range_by(const ModelOptions& options, const OpenAxis& open,
                                    const std::vector<OpenAxis>& all) {
  const auto in_shape = [&](const OpenAxis& each) -> std::optional<ExtentRange> {
    const auto shape = options.shapes.find(each.input->name);
    if (shape == options.shapes.end() || shape->second.size() != each.input->dims->size())
      return std::nullopt;
    return shape->second[each.axis];
  };
  if (const auto* flag = entry_for(options.dims, open.label)) return flag->second;
  if (const auto own = in_shape(open)) return own;
  for (const OpenAxis& other : all) {
    if (const auto range = other.label == open.label ? in_shape(other) : std::nullopt) return range;
  }
  return std::nullopt;
}

bool fits_input(const ShapeRange& shape, const Declared& input) {
  return !input.dims ||
         std::ranges::equal(shape, *input.dims, [](const ExtentRange& range, const DeclaredDim& dim) {
           return !dim.extent || range == *dim.extent;
         });
}

ModelOptions without_files(ModelOptions options) {
  for (const std::string& name : std::exchange(options.shapes_from_files, {})) options.shapes.erase(name);
  return options;
}

}  // namespace

std::vector<std::string> size_flags_of(const ModelOptions& options) {
  std::vector<std::string> flags;
  for (const auto& [name, shape] : options.shapes) {
    std::vector<std::string> extents;
    for (const ExtentRange& range : shape) extents.push_back(range_text(range));
    if (!options.shapes_from_files.contains(name))
      flags.push_back(fmt::format("--shape {}={}", name, joined(extents, "x")));
  }
  for (const auto& [name, range] : options.dims)
    flags.push_back(fmt::format("--dim {}={}", name, range_text(range)));
  for (const auto& [name, values] : options.typical)
    flags.push_back(fmt::format("--typical {}={}", name, fmt::join(values, ",")));
  return flags;
}

ModelOptions with_earlier_sizes(const SourceGraph& graph, ModelOptions options) {
  if (options.earlier_flags.empty()) return options;
  const ModelOptions earlier = options_in(options.earlier_flags);
  const ModelOptions flags = without_files(options);
  const std::vector<OpenAxis> axes = open_axes_of(graph, options);
  const bool keeps_ranges =
      earlier.has_ranges() && (flags.has_ranges() || (flags.shapes.empty() && flags.dims.empty()));
  const auto would_be_refused = [&](const OpenAxis& open) {
    return !range_by(options, open, axes) && !is_batch(*open.input->dims, open.axis);
  };
  const auto has_no_shape = [&](const Declared& input) {
    return !input.dims && !options.shapes.contains(input.name);
  };
  if (!keeps_ranges && std::ranges::none_of(axes, would_be_refused) &&
      std::ranges::none_of(graph.inputs, has_no_shape))
    return options;

  // A file's shape gives way to a range, within which it then picks the sizes of the call.
  const ModelOptions given = keeps_ranges ? flags : options;
  for (const Declared& input : graph.inputs) {
    const auto shape = earlier.shapes.find(input.name);
    if (shape == earlier.shapes.end() || given.shapes.contains(input.name) ||
        !fits_input(shape->second, input))
      continue;
    options.shapes[input.name] = shape->second;
    options.shapes_from_files.erase(input.name);
  }
  for (const OpenAxis& open : axes) {
    if (const std::optional<ExtentRange> range = range_by(given, open, axes)) {
      const auto shape = options.shapes.find(open.input->name);
      const bool is_earlier = shape != options.shapes.end() && !given.shapes.contains(shape->first) &&
                              !options.shapes_from_files.contains(shape->first);
      if (is_earlier) shape->second[open.axis] = *range;
      continue;
    }
    if (const auto* dim = entry_for(earlier.dims, open.label)) options.dims.insert(*dim);
    for (const std::string& name : {open.label, axis_label(*open.input, open.axis)}) {
      const auto* typical = entry_for(earlier.typical, name);
      if (typical != nullptr && given.typical.empty() && range_by(earlier, open, axes))
        options.typical.insert(*typical);
    }
  }
  return options;
}

}  // namespace autotune::graph
