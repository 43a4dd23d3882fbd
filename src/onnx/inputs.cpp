#include "onnx/inputs.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <set>

#include "onnx/graph_builder.h"
#include "onnx/input_sizes.h"
#include "onnx/narrow_types.h"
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

// A name that says only "open", so that two axes which have it need not be equal.
bool is_placeholder(const std::string& name) {
  return is_among(lower_case(name), {"", "?", "-1", "none", "unk", "unknown", "dynamic"});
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
      if (input.dims && !options.trusts_names) forget_repeated_batch_name(*inputs_.back().dims);
    }
  }

  std::pair<BoundInputs, Graph> bind(const BuildGraph& build) {
    check_names();
    for (const Declared& input : inputs_) learn_from_dim_flags(input);
    for (const bool from_files : {false, true}) {
      for (const Declared& input : inputs_) {
        if (options_.shapes.contains(input.name) &&
            options_.shapes_from_files.contains(input.name) == from_files)
          learn_from_shape(input);
      }
    }
    for (const Declared& input : inputs_) default_batch(input);
    for (const Declared& input : inputs_) leave_to_the_model(input);
    for (;;) {
      BoundInputs inputs = bound_inputs();
      std::vector<Equality> equalities;
      std::optional<Graph> graph;
      std::exception_ptr failure;
      try {
        graph = build(inputs, equalities);
      } catch (const InputError&) {
        failure = std::current_exception();
      }
      if (sizes_.tie(equalities, inputs.sizes) || sizes_.settle_unbound()) continue;
      if (failure) std::rethrow_exception(failure);
      return {std::move(inputs), std::move(*graph)};
    }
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

  std::optional<ExtentRange> dim_flag(const std::string& label) const {
    for (const std::string& name : {label, size_name(label)}) {
      if (options_.dims.contains(name)) return options_.dims.at(name);
    }
    return std::nullopt;
  }

  void learn_from_dim_flags(const Declared& input) {
    for (size_t axis = 0; input.dims && axis < input.dims->size(); ++axis) {
      const std::string label = label_of(input, axis);
      const std::optional<ExtentRange> range = dim_flag(label);
      if (!range || (*input.dims)[axis].extent || sizes_.has(label)) continue;
      sizes_.bind(label, *range);
      batch_varies_ |= !range->is_fixed() && is_batch(*input.dims, axis);
    }
  }

  void learn_from_shape(const Declared& input) {
    const ShapeRange& shape = options_.shapes.at(input.name);
    const std::vector<DeclaredDim> dims = input.dims.value_or(std::vector<DeclaredDim>(shape.size()));
    const auto fits = [](const ExtentRange& range, const DeclaredDim& dim) {
      return !dim.extent || range == *dim.extent;
    };
    if (!std::ranges::equal(shape, dims, fits)) {
      std::vector<std::string> texts;
      for (const ExtentRange& range : shape) texts.push_back(range_text(range));
      throw InputError(fmt::format("{}: [{}] does not fit input '{}', which is {}", flag_for(input.name),
                                   joined(texts, ", "), input.name, declared_text(dims)),
                       "only open dimensions can be chosen; to change a fixed one, export the model again");
    }
    Shape& extents = given_shapes_[input.name];
    for (size_t axis = 0; axis < shape.size(); ++axis)
      extents.push_back(dims[axis].extent ? Dim(*dims[axis].extent) : given_extent(input, dims, axis));
  }

  Dim given_extent(const Declared& input, const std::vector<DeclaredDim>& dims, size_t axis) {
    const ExtentRange range = options_.shapes.at(input.name)[axis];
    const std::string label = label_of(input, axis);
    if (options_.shapes_from_files.contains(input.name) && options_.has_ranges()) {
      // It may follow from the ranges, as it did when the model was tuned.
      if (!sizes_.has(label) && (batch_varies_ || !is_batch(dims, axis)))
        sizes_.leave_unbound(label, range.least);
      if (sizes_.has(label) && !sizes_[label].is_fixed()) return sizes_[label];
    }
    if (const std::optional<ExtentRange> flag = dim_flag(label); flag && *flag != range) {
      throw InputError(fmt::format("--dim makes '{}' {}, but --shape of input '{}' makes it {}", label,
                                   range_text(*flag), input.name, range_text(range)),
                       "leave one of the two out");
    }
    batch_varies_ |= !range.is_fixed() && is_batch(dims, axis);
    if (!range.is_fixed() && is_placeholder(label) && !dim_flag(label))
      return sizes_.bind(axis_label(input, axis), range);
    if (!sizes_.has(label)) return sizes_.bind(label, range);
    if (range.is_fixed()) return range.least;
    const bool is_same = range == ExtentRange(sizes_[label].least(), sizes_[label].most());
    return is_same ? sizes_[label] : sizes_.bind(axis_label(input, axis), range);
  }

  void default_batch(const Declared& input) {
    if (!input.dims || options_.shapes.contains(input.name)) return;
    for (size_t axis = 0; axis < input.dims->size(); ++axis) {
      const DeclaredDim& dim = (*input.dims)[axis];
      if (dim.extent || !is_batch(*input.dims, axis)) continue;
      const std::string label = label_of(input, axis);
      if (sizes_.has(label)) continue;
      // It may be another name for the batch that has a range.
      if (batch_varies_)
        sizes_.leave_unbound(label, 1);
      else if (!dim.name.empty())
        sizes_.bind(label, 1);
      batch_notes_.emplace_back(
          label,
          dim.name.empty()
              ? fmt::format("the batch size of input '{}' is open, so it is 1; --shape sets another",
                            input.name)
              : fmt::format("the batch size '{0}' is open, so it is 1; --dim {0}=N sets another", dim.name));
    }
  }

  // With ranges, or if its name is a formula, a dimension that has no flag may follow from the others.
  void leave_to_the_model(const Declared& input) {
    if (!input.dims || options_.shapes.contains(input.name) || options_.values.contains(input.name)) return;
    for (size_t axis = 0; axis < input.dims->size(); ++axis) {
      const std::string label = label_of(input, axis);
      if (!extent_of(input, axis) &&
          (options_.has_ranges() || label.find_first_of("+*") != std::string::npos))
        sizes_.leave_unbound(label);
    }
  }

  std::optional<Dim> extent_of(const Declared& input, size_t axis) const {
    if (const std::optional<int64_t> extent = (*input.dims)[axis].extent) return *extent;
    if (sizes_.has(label_of(input, axis))) return sizes_[label_of(input, axis)];
    return is_batch(*input.dims, axis) ? std::optional<Dim>(1) : std::nullopt;
  }

  BoundInputs bound_inputs() {
    BoundInputs bound{.dims = sizes_.dims(), .rules = sizes_.rules(), .notes = sizes_.notes()};
    for (const auto& [label, note] : batch_notes_) {
      if (!sizes_.has(label) || sizes_[label] == 1) bound.notes.push_back(note);
    }
    for (const Declared& input : inputs_) {
      within(fmt::format("input '{}'", input.name), [&] { bound.values.push_back(value_of(input)); });
      for (const Dim& extent : bound.values.back().shape.value_or(Shape{})) {
        const std::optional<OpenSize> size = plain_size(extent);
        if (size && std::ranges::count(bound.sizes, *size) == 0) bound.sizes.push_back(*size);
      }
    }
    if (!open_.empty()) refuse_open();
    return bound;
  }

  std::optional<Shape> shape_of(const Declared& input) {
    if (given_shapes_.contains(input.name)) return sizes_.resolved(given_shapes_.at(input.name));
    if (!input.is_tensor) return std::nullopt;
    const bool has_value = options_.values.contains(input.name);
    if (!input.dims && has_value) return Shape{};
    if (!input.dims)
      throw InputError("the model gives it no shape", fmt::format("add --shape {}=AxBx...", input.name));
    Shape shape;
    for (size_t axis = 0; axis < input.dims->size(); ++axis) {
      const std::optional<Dim> extent = extent_of(input, axis);
      if (!extent && !has_value) {
        open_.push_back(&input);
        return std::nullopt;
      }
      shape.push_back(extent.value_or(1));
    }
    return shape;
  }

  static Value fixed_input(const Declared& input, const Literal& given) {
    const ElementType type = input.type;
    Value value = constant_value(type.narrow() != nullptr ? unpacked(packed(given, type), given.shape(), type)
                                                          : given.converted(type.dtype()),
                                 input.name);
    value.type = type;
    return value;
  }

  Value value_of(const Declared& input) {
    const std::optional<Shape> shape = shape_of(input);
    if (shape && count_of(*shape) == 0 && input.dims) {
      require(shape->front() != 0 || input.dims->front().extent || !is_batch(*input.dims, 0),
              "its batch size is 0, but must be at least 1");
    }
    if (const auto fixed = options_.arrays.find(input.name); fixed != options_.arrays.end() && shape)
      return fixed_input(input, fixed->second);
    if (!options_.values.contains(input.name)) return {input.name, input.type, shape};
    require(shape && count_of(*shape) == 1, "--value needs an input of one element");
    const double value = options_.values.at(input.name);
    if (input.type.narrow() != nullptr)
      return fixed_input(input, Literal::of_reals({value}, *shape, DType::kFloat64));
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
        const std::optional<Dim> extent = extent_of(*input, axis);
        const std::string& name = (*input->dims)[axis].name;
        extents.push_back(extent ? range_text({extent->least(), extent->most()}) : "N");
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
      if (!dim_named({.dims = sizes_.dims()}, name) && nearest_spelling(name, names))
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
    throw InputError(
        joined(complaints, "; "),
        fmt::format("add {}, with a number for each N, or a range such as 1..512", joined(cures, ", or ")));
  }

  const ModelOptions& options_;
  std::vector<Declared> inputs_;
  std::vector<const Declared*> open_;
  std::map<std::string, Shape> given_shapes_;
  InputSizes sizes_;
  bool batch_varies_ = false;
  std::vector<std::pair<std::string, std::string>> batch_notes_;  // with their labels
};

}  // namespace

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

std::string axis_label(const Declared& input, size_t axis) { return fmt::format("{}_{}", input.name, axis); }

std::string label_of(const Declared& input, size_t axis) {
  return input.dims && !(*input.dims)[axis].name.empty() ? (*input.dims)[axis].name : axis_label(input, axis);
}

std::string range_text(const ExtentRange& range) {
  return range.is_fixed() ? std::to_string(range.least) : fmt::format("{}..{}", range.least, range.most);
}

std::optional<Dim> dim_named(const BoundInputs& inputs, const std::string& name) {
  if (inputs.dims.contains(name)) return inputs.dims.at(name);
  for (const auto& [label, dim] : inputs.dims) {
    if (size_name(label) == name) return dim;
  }
  return std::nullopt;
}

std::pair<BoundInputs, Graph> bind_inputs(const SourceGraph& graph, const ModelOptions& options,
                                          const BuildGraph& build) {
  return InputBinder(graph, options).bind(build);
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
