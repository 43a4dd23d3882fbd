// Implements `sizes_of_call` of inputs.h.
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "ir/sizes.h"
#include "model/inputs.h"
#include "onnx/float_ranks.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune::model {
namespace {

// How far from its usual value a size is moved in search of one that the model allows.
constexpr int64_t kFarthestSizeShift = 1024;

class CallSizes {
 public:
  CallSizes(const Model& model, const GivenInputs& given) : model_(model), given_(given) {
    for (const Port& port : model.inputs) {
      if (given.contains(port.name)) read_axes(port, given.at(port.name)->shape());
    }
    for (const auto& [size, input] : model.scalar_sizes) {
      const Port& port = model.inputs[input];
      if (!given.contains(port.name)) continue;
      const NpyArray& array = given.at(port.name)->array();
      const graph::Literal value =
          graph::Literal(array.dtype, dims_of(array.shape), array.bytes).converted(port.dtype);
      read(size,
           is_float(port.dtype) ? graph::rank_of_float(static_cast<float>(value.real(0))) : value.integer(0),
           port, "its value");
    }
    for (const OpenSize& size : model.sizes) {
      if (values_.try_emplace(size.name, usual_value(size)).second) free_.push_back(size);
    }
  }

  SizeValues settle() const {
    const std::optional<std::string> problem = problem_at(values_);
    if (!problem) return values_;
    // All together suits the sides of an image, and one alone a length that another input implies.
    std::vector<OpenSizes> groups = {free_};
    for (const OpenSize& size : free_) groups.push_back({size});
    for (int64_t distance = 1; distance <= kFarthestSizeShift && !free_.empty(); ++distance) {
      for (const OpenSizes& group : groups) {
        for (const int64_t shift : {distance, -distance}) {
          if (SizeValues moved = shifted(group, shift); !problem_at(moved)) return moved;
        }
      }
    }
    throw InputError(*problem,
                     free_.empty() ? "" : "give every input with --input, or choose sizes with --typical");
  }

 private:
  void read_axes(const Port& port, const graph::Ints& shape) {
    for (size_t axis = 0; axis < std::min(shape.size(), port.shape.size()); ++axis) {
      const Expr extent = port.shape[axis];
      if (extent->op == Op::kSize) read(extent->name, shape[axis], port, fmt::format("axis {}", axis));
    }
  }

  void read(const std::string& name, int64_t value, const Port& port, const std::string& place) {
    const Range range = std::ranges::find(model_.sizes, name, &OpenSize::name)->range;
    const std::string found = fmt::format("--input {}: {} is {}, but {} ({}..{})", printable(port.name),
                                          place, value, name, range.least, range.most);
    if (value < range.least || value > range.most)
      throw InputError(found + " does not reach that", "give it a wider range with --dim or --shape");
    const int64_t known = values_.try_emplace(name, value).first->second;
    const std::string& origin = origins_.try_emplace(name, port.name).first->second;
    if (known != value) throw InputError(fmt::format("{} is {} in '{}'", found, known, printable(origin)));
  }

  // A scalar input is 1, like any other integer that is made up.
  int64_t usual_value(const OpenSize& size) const {
    const auto typical = model_.typical.find(size.name);
    if (typical != model_.typical.end() && !typical->second.empty()) return typical->second.front();
    const auto scalar = std::ranges::find(model_.scalar_sizes, size.name, &ScalarSize::size);
    if (scalar != model_.scalar_sizes.end())
      return is_float(model_.inputs[scalar->input].dtype) ? graph::rank_of_float(1) : 1;
    return sizes_along({size}, 0.5).at(size.name);
  }

  SizeValues shifted(const OpenSizes& sizes, int64_t shift) const {
    SizeValues values = values_;
    for (const auto& [name, range] : sizes)
      values[name] = std::clamp(values[name] + shift, range.least, range.most);
    return values;
  }

  std::optional<std::string> problem_at(const SizeValues& values) const {
    for (const Port& port : model_.inputs) {
      const auto file = given_.find(port.name);
      if (file == given_.end() || values_at(port.shape, values) == file->second->shape()) continue;
      return fmt::format("--input {}: its shape is {}, and must be {}{}", printable(port.name),
                         graph::list_text(file->second->shape()), graph::list_text(port.shape),
                         text_of(values));
    }
    for (const auto& [holds, message] : model_.rules) {
      if (!holds_at(holds, values)) return message + text_of(values);
    }
    return std::nullopt;
  }

  std::string text_of(const SizeValues& values) const {
    std::vector<std::string> parts;
    for (const auto& [name, range] : model_.sizes)
      parts.push_back(fmt::format("{} ({}..{}) is {}", name, range.least, range.most, values.at(name)));
    return parts.empty() ? "" : "; here " + joined(parts, ", ");
  }

  const Model& model_;
  const GivenInputs& given_;
  SizeValues values_;
  std::map<std::string, std::string> origins_;  // by size: the first input that has it
  OpenSizes free_;                              // those that no given input has
};

}  // namespace

SizeValues sizes_of_call(const Model& model, const GivenInputs& given) {
  return model.sizes.empty() ? SizeValues() : CallSizes(model, given).settle();
}

}  // namespace autotune::model
