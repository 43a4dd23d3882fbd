#include "onnx/inputs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "onnx/graph_builder.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

bool name_has(const DeclaredDim& dim, std::string_view word) {
  return lower_case(dim.name).find(word) != std::string::npos;
}

// "[batch, 3, ?, ?]"
std::string declared_text(const std::vector<DeclaredDim>& dims) {
  std::vector<std::string> parts;
  for (const DeclaredDim& dim : dims)
    parts.push_back(dim.extent ? std::to_string(*dim.extent) : dim.name.empty() ? "?" : dim.name);
  return "[" + joined(parts, ", ") + "]";
}

// By its name, or else by coming first, unless a name speaks against that.
bool is_batch(const std::vector<DeclaredDim>& dims, size_t axis) {
  const DeclaredDim& dim = dims[axis];
  if (name_has(dim, "batch")) return true;
  if (axis > 0) return false;
  if (dims.size() == 1) return lower_case(dim.name) == "n" || lower_case(dim.name) == "b";
  for (const char* word : {"seq", "len", "time", "frame", "token", "height", "width"}) {
    if (name_has(dim, word)) return false;
  }
  if (lower_case(dim.name) == "h" || lower_case(dim.name) == "t") return false;
  return std::none_of(dims.begin() + 1, dims.end(),
                      [](const DeclaredDim& other) { return name_has(other, "batch"); });
}

class InputBinder {
 public:
  InputBinder(const SourceGraph& graph, const ModelOptions& options) : options_(options) {
    std::set<std::string> initialized;
    for (const Value& initializer : graph.initializers) initialized.insert(initializer.name);
    for (const Declared& input : graph.inputs) {
      // An initializer is the input's default.
      const bool is_given = options.shapes.contains(input.name) || options.values.contains(input.name);
      if (initialized.contains(input.name) && !is_given) continue;
      inputs_.push_back(input);
      // A name that one input repeats, such as "None", is only a way to say "open".
      if (input.dims) forget_repeated_batch_name(*inputs_.back().dims);
    }
  }

  BoundInputs bind() {
    check_names();
    for (const Declared& input : inputs_) learn_from_flags(input);
    for (const Declared& input : inputs_) default_batch(input);
    for (const Declared& input : inputs_) {
      within(fmt::format("input '{}'", input.name), [&] { bound_.values.push_back(value_of(input)); });
    }
    if (!open_.empty()) refuse_open();
    return std::move(bound_);
  }

 private:
  static void forget_repeated_batch_name(std::vector<DeclaredDim>& dims) {
    if (dims.size() < 3 || std::ranges::count(dims, dims[0].name, &DeclaredDim::name) < 2) return;
    const std::string repeated = dims[0].name;
    for (DeclaredDim& dim : dims) {
      if (dim.name == repeated) dim.name.clear();
    }
  }

  std::string_view flag_for(const std::string& input) const {
    return options_.shapes_from_files.contains(input) ? "--input" : "--shape";
  }

  void check_names() const {
    std::vector<std::string> names;
    for (const Declared& input : inputs_) names.push_back(input.name);
    const auto check = [&](std::string_view flag, const std::string& name) {
      if (std::ranges::count(names, name) == 0) refuse_name(flag, name, "input", names);
    };
    for (const auto& [name, shape] : options_.shapes) check(flag_for(name), name);
    for (const auto& [name, value] : options_.values) check("--value", name);
  }

  void learn_from_flags(const Declared& input) {
    if (!input.dims) return;
    const std::vector<DeclaredDim>& dims = *input.dims;
    for (const DeclaredDim& dim : dims) {
      if (!dim.extent && options_.dims.contains(dim.name)) bound_.dims[dim.name] = options_.dims.at(dim.name);
    }
    if (!options_.shapes.contains(input.name)) return;
    const Shape& shape = options_.shapes.at(input.name);
    for (size_t axis = 0; axis < std::max(shape.size(), dims.size()); ++axis) {
      if (shape.size() != dims.size() || dims[axis].extent.value_or(shape[axis]) != shape[axis]) {
        throw InputError(fmt::format("{}: {} does not fit input '{}', which is {}", flag_for(input.name),
                                     list_text(shape), input.name, declared_text(dims)),
                         "only open dimensions can be chosen; to change a fixed one, export the model again");
      }
      const std::string& name = dims[axis].name;
      if (name.empty()) continue;
      if (options_.dims.contains(name) && options_.dims.at(name) != shape[axis]) {
        throw InputError(fmt::format("--dim makes '{}' {}, but --shape of input '{}' makes it {}", name,
                                     options_.dims.at(name), input.name, shape[axis]),
                         "leave one of the two out");
      }
      bound_.dims.emplace(name, shape[axis]);
    }
  }

  void default_batch(const Declared& input) {
    if (!input.dims || options_.shapes.contains(input.name)) return;
    for (size_t axis = 0; axis < input.dims->size(); ++axis) {
      const DeclaredDim& dim = (*input.dims)[axis];
      if (dim.extent || !is_batch(*input.dims, axis)) continue;
      if (!dim.name.empty() && !bound_.dims.emplace(dim.name, 1).second) continue;
      bound_.notes.push_back(
          dim.name.empty()
              ? fmt::format("the batch size of input '{}' is open, so it is 1; --shape sets another",
                            input.name)
              : fmt::format("the batch size '{0}' is open, so it is 1; --dim {0}=N sets another", dim.name));
    }
  }

  std::optional<int64_t> extent_of(const std::vector<DeclaredDim>& dims, size_t axis) const {
    const DeclaredDim& dim = dims[axis];
    if (dim.extent) return dim.extent;
    if (bound_.dims.contains(dim.name)) return bound_.dims.at(dim.name);
    return is_batch(dims, axis) ? std::optional<int64_t>(1) : std::nullopt;
  }

  std::optional<Shape> shape_of(const Declared& input) {
    if (options_.shapes.contains(input.name)) return options_.shapes.at(input.name);
    if (!input.is_tensor) return std::nullopt;
    const bool has_value = options_.values.contains(input.name);
    if (!input.dims && has_value) return Shape{};
    if (!input.dims)
      throw InputError("the model gives it no shape", fmt::format("add --shape {}=AxBx...", input.name));
    Shape shape;
    for (size_t axis = 0; axis < input.dims->size(); ++axis) {
      const std::optional<int64_t> extent = extent_of(*input.dims, axis);
      if (!extent && !has_value) {
        open_.push_back(&input);
        return std::nullopt;
      }
      shape.push_back(extent.value_or(1));
    }
    return shape;
  }

  Value value_of(const Declared& input) {
    const std::optional<Shape> shape = shape_of(input);
    if (shape && element_count(*shape) == 0 && input.dims) {
      require(shape->front() > 0 || input.dims->front().extent || !is_batch(*input.dims, 0),
              "its batch size is 0, but must be at least 1");
    }
    if (const auto fixed = options_.arrays.find(input.name); fixed != options_.arrays.end() && shape)
      return constant_value(fixed->second.converted(input.type.dtype()), input.name);
    if (!options_.values.contains(input.name)) return {input.name, input.type, shape};
    require(shape && element_count(*shape) == 1, "--value needs an input of one element");
    const double value = options_.values.at(input.name);
    require(is_real(input.type) || std::abs(value) < 0x1p53, "--value is exact only below 2^53; use --input");
    Literal tensor = Literal::of_reals({value}, *shape, input.type);
    require(is_real(input.type) || tensor.real(0) == value, "--value gives it {}, which is no {}", value,
            name_of(input.type));
    return constant_value(std::move(tensor), input.name);
  }

  [[noreturn]] void refuse_open() const {
    std::vector<std::string> complaints;
    std::vector<std::string> shape_flags;
    std::vector<std::string> names;
    bool all_named = true;
    for (const Declared* input : open_) {
      std::vector<std::string> open;
      std::vector<std::string> extents;
      for (size_t axis = 0; axis < input->dims->size(); ++axis) {
        const std::optional<int64_t> extent = extent_of(*input->dims, axis);
        const std::string& name = (*input->dims)[axis].name;
        extents.push_back(extent ? std::to_string(*extent) : "N");
        if (extent) continue;
        open.push_back(name.empty() ? fmt::format("axis {}", axis) : "'" + name + "'");
        all_named &= !name.empty();
        if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
      }
      complaints.push_back(fmt::format("input '{}' {} leaves {} open", input->name,
                                       declared_text(*input->dims), joined(open, " and ")));
      shape_flags.push_back(fmt::format("--shape {}={}", input->name, joined(extents, "x")));
    }
    // A slip in a name is the likelier cause.
    for (const auto& [name, value] : options_.dims) {
      if (!bound_.dims.contains(name) && nearest_spelling(name, names))
        refuse_name("--dim", name, "open dimension", names);
    }
    // A language model has two inputs for each layer's cache, all alike.
    constexpr size_t kMostNamed = 3;
    std::vector<std::string> cures;
    if (all_named) cures.push_back("--dim " + joined(names, "=N --dim ") + "=N");
    if (!all_named || open_.size() <= kMostNamed) cures.push_back(joined(shape_flags, " "));
    if (open_.size() > kMostNamed) {
      complaints.resize(kMostNamed);
      complaints.push_back(fmt::format("and {} more", open_.size() - kMostNamed));
    }
    throw InputError(joined(complaints, "; "),
                     fmt::format("add {}, with a number for each N", joined(cures, ", or ")));
  }

  const ModelOptions& options_;
  std::vector<Declared> inputs_;
  std::vector<const Declared*> open_;
  BoundInputs bound_;
};

}  // namespace

BoundInputs bind_inputs(const SourceGraph& graph, const ModelOptions& options) {
  return InputBinder(graph, options).bind();
}

void refuse_name(std::string_view flag, const std::string& name, std::string_view kind,
                 std::span<const std::string> known) {
  constexpr size_t kMostListed = 12;
  std::string hint = "it has none, so leave the flag out";
  if (const auto nearest = nearest_spelling(name, known)) {
    hint = fmt::format("did you mean '{}'?", *nearest);
  } else if (!known.empty()) {
    hint = fmt::format("it has '{}'{}", joined(known.first(std::min(known.size(), kMostListed)), "', '"),
                       known.size() > kMostListed ? " and more" : "");
  }
  throw InputError(fmt::format("{}: the model has no {} named '{}'", flag, kind, name), hint);
}

}  // namespace autotune::graph
