#include "compile/listing.h"

#include <fmt/format.h>

#include "ir/printer.h"
#include "support/text.h"

namespace autotune::model {
namespace {

std::string indented(std::string_view lines) {
  std::string text;
  for (const char c : lines) {
    if (text.empty() || text.back() == '\n') text += "  ";
    text += c;
  }
  return text;
}

// Names need not be unique, so an array has its number too.
std::string arrays_of(const Model& model, const Step& step) {
  std::string text;
  for (size_t id = 0; id < step.arrays.size(); ++id) {
    if (step.arrays[id] == kNoArray) continue;
    const Tensor& tensor = step.compute.tensors[id];
    const Array& array = model.arrays[step.arrays[id]];
    text += fmt::format("{} = array {} '{}'", tensor.name, step.arrays[id], printable(array.name));
    if (tensor.placement &&
        (tensor.elements() != array.elements || tensor.placement->strides != tensor.strides())) {
      text += fmt::format(", from {} with strides {}", tensor.placement->offset,
                          fmt::join(tensor.placement->strides, ", "));
    }
    text += '\n';
  }
  return text;
}

std::string variant_text(const CompiledStep& variant, bool with_program) {
  return fmt::format("config {}{}\n{}", variant.config.dump(),
                     is_true(variant.serves) ? "" : " if " + formula_text(variant.serves),
                     with_program ? "program\n" + indented(to_string(*variant.program)) : "");
}

}  // namespace

std::string list_steps(const Model& model, const Executable& executable, bool with_programs) {
  std::string text;
  for (size_t s = 0; s < model.steps.size(); ++s) {
    const Step& step = model.steps[s];
    const Executable::Part& part = executable.parts[s];
    const CompiledStep& compiled = executable.distinct_steps[part.code];
    text += fmt::format("step {} '{}': {}\n", s + 1, printable(step.name),
                        step.task ? fmt::format("task {}, {}", step.task->key, step.task->summary) : "glue");
    if (!is_true(step.condition)) text += fmt::format("  only if {}\n", formula_text(step.condition));
    text += indented(arrays_of(model, step));
    if (const Step* example = compiled.example + compiled.steps - 1 - part.fused_with_next;
        example != &step) {
      text += fmt::format("  the code of step {}\n\n", example - model.steps.data() + 1);
      continue;
    }
    text += indented(to_string(step.compute));
    if (part.fused_with_next > 0) text += fmt::format("  fused into step {}\n", s + 1 + part.fused_with_next);
    for (size_t v = 0; v < part.variants && part.fused_with_next == 0; ++v)
      text += indented(variant_text(executable.distinct_steps[part.code + v], with_programs));
    text += '\n';
  }
  return text;
}

}  // namespace autotune::model
