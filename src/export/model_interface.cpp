#include "export/model_interface.h"

#include <fmt/format.h>

#include <algorithm>

#include "export/c_text.h"
#include "ir/sizes.h"
#include "model/sample_sizes.h"
#include "onnx/shapes.h"

namespace autotune::exported {
namespace {

constexpr const char* kModelExample = R"(/* Runs the model once, on made-up inputs. @SEAL@.
   cc example.c -L. -l@NAME@ -Wl,-rpath,'$ORIGIN' -o example && ./example */
#include <stdio.h>
#include <stdlib.h>

#include "@NAME@.h"

int main(void) {
@ARRAYS@
  @NAME@_instance* instance = NULL;
  autotune_status status = @NAME@_create(NULL, &instance);
  if (status == AUTOTUNE_OK) status = @NAME@_run(instance@ARGUMENTS@);
  if (status != AUTOTUNE_OK)
    fprintf(stderr, "@NAME@: %s\n%s\n", @NAME@_status_text(status), @NAME@_error_text(instance));
  @NAME@_destroy(instance);
  if (status != AUTOTUNE_OK) return 1;
@PRINTS@  return 0;
}
)";

// One that the model's checks accept. Ones suit a mask or a count.
int64_t example_element(const model::Port& port) {
  if (is_float(port.dtype) || port.elements() == 0) return 0;
  return port.safe_index_limit ? std::max<int64_t>(port.least_index, 0) : 1;
}

SizeValues sizes_for_example(const model::Model& model) {
  constexpr double kShare = 0.3;
  const std::vector<SizeValues> samples = model::sample_sizes(model, kShare);
  return samples.empty() ? sizes_along(model.sizes, kShare) : samples.front();
}

}  // namespace

ModelInterface::ModelInterface(const std::string& library, const model::Model& model, Plan& plan)
    : model_(model),
      plan_(plan),
      library_(library),
      sizes_(library, model.sizes, plan, /*has_instance=*/true),
      example_sizes_(sizes_for_example(model)) {
  on_host_.declared = on_device_.declared = sizes_.parameter(", ", "");
  arguments_ = sizes_.argument(", ", "");
  for (size_t i = 0; i < model.inputs.size(); ++i) add_port(model.inputs[i], i, false);
  for (size_t i = 0; i < model.outputs.size(); ++i) add_port(model.outputs[i], i, true);
}

std::string ModelInterface::add_array(const std::string& parameter, const Dims& shape, DType dtype,
                                      const std::string& remark) {
  sizes_.add_shape(parameter, shape, dtype);
  const Dim elements = product_of(shape);
  const std::string macro =
      upper_case(fmt::format("{}_{}_{}ELEMENTS", library_, parameter, elements.is_fixed() ? "" : "MOST_"));
  macros_ += fmt::format("#define {} {} /* {} */\n", macro, elements.most(), commented(remark));
  return elements.is_fixed() ? macro : fmt::format("(size_t)shapes.{}.elements", parameter);
}

void ModelInterface::add_parameter(const std::string& parameter, const std::string& type, bool is_number) {
  on_host_.declared += fmt::format(", {}* {}", type, parameter);
  on_host_.pointers += fmt::format("(void*){}, ", parameter);
  on_device_.declared += fmt::format(", {}{} {}", type, is_number ? "" : "*", parameter);
  on_device_.pointers += fmt::format("(void*){}{}, ", is_number ? "&" : "", parameter);
  arguments_ += ", " + parameter;
}

void ModelInterface::add_port(const model::Port& port, size_t position, bool is_output) {
  const std::string type = element_type(port.dtype);
  const std::string dtype = name_of(port.type());
  const auto state =
      std::ranges::find(model_.states, position, is_output ? &model::State::output : &model::State::input);
  const bool is_state = state != model_.states.end();
  const std::string own_name = fmt::format("{}{}", is_output ? "output" : "input", position);
  const std::string parameter = is_state ? fmt::format("state{}", state - model_.states.begin()) : own_name;
  (is_output ? outputs_ : inputs_)
      .push_back(Json::object({{"name", port.name},
                               {"parameter", parameter},
                               {"dtype", dtype},
                               {"shape", spelling_of(port.shape)}}));
  names_ += c_literal(parameter) + ", ";

  std::string remark = fmt::format("'{}': {} {}", port.name, dtype, graph::list_text(port.shape));
  if (port.index_limit) remark += fmt::format(", each below {}", *port.index_limit);
  if (bits_of(port.type()) < 8) remark += fmt::format(", {} to a byte", 8 / bits_of(port.type()));
  if (is_state) remark += ", in " + parameter;
  std::string count = add_array(own_name, port.array_shape(), port.dtype, remark);
  if (is_output && port.elements() != 0) {
    prints_ += fmt::format("  {1}printf(\"{0}[0] = %g\\n\", (double){0}[0]);\n", parameter,
                           port.elements().is_fixed() ? "" : fmt::format("if ({} > 0) ", count));
  }
  if (is_state && is_output) {
    for (CallParameters* call : {&on_host_, &on_device_}) call->pointers += "NULL, ";
    return;
  }
  if (is_state)
    count = add_array(parameter, state->capacity, port.dtype,
                      fmt::format("{} {}", dtype, graph::list_text(state->capacity)));

  const auto scalar = std::ranges::find(model_.scalar_sizes, position, &model::ScalarSize::input);
  const bool gives_size = !is_output && scalar != model_.scalar_sizes.end();
  add_parameter(parameter, (is_output || is_state ? "" : "const ") + type, gives_size && !is_state);
  arrays_ += fmt::format("  {0}* {1} = calloc({2}, sizeof({0}));\n", type, parameter, count);
  const int64_t filler = is_output                             ? 0
                         : gives_size && !is_float(port.dtype) ? example_sizes_.at(scalar->size)
                                                               : example_element(port);
  if (filler != 0)
    fills_ += fmt::format("  for (size_t i = 0; i < {}; ++i) {}[i] = {};\n", count, parameter, filler);
}

void ModelInterface::describe_in(Json& manifest) const {
  if (!model_.sizes.empty()) manifest.set("sizes", sizes_json(plan_.sizing));
  manifest.set("inputs", inputs_).set("outputs", outputs_);
  Json states = Json::array();
  for (const auto& [input, output, capacity] : model_.states) {
    states.push_back(Json::object({{"parameter", fmt::format("state{}", states.as_array().size())},
                                   {"input", input},
                                   {"output", output},
                                   {"shape", spelling_of(capacity)}}));
  }
  if (!model_.states.empty()) manifest.set("states", std::move(states));
}

std::string ModelInterface::declarations() const { return macros_ + "\n" + sizes_.declarations(); }

std::string ModelInterface::example() const {
  return filled_in(kModelExample, {{"NAME", library_},
                                   {"ARRAYS", sizes_.example(example_sizes_) + arrays_ + fills_},
                                   {"ARGUMENTS", arguments_},
                                   {"PRINTS", prints_}});
}

}  // namespace autotune::exported
