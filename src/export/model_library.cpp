#include "export/model_library.h"

#include <fmt/format.h>

#include "compile/allowed_math.h"
#include "compile/loading.h"
#include "export/c_text.h"
#include "export/file_kinds.h"
#include "export/library.h"
#include "export/weights.h"
#include "onnx/shapes.h"
#include "runtime/exported/weights.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

constexpr const char* kModelDeclarations =
    R"(/* Arrays are dense and row-major, in the host's memory, and must not overlap. */
@PORTS@
/* An instance is for one thread at a time. Different instances may run at once. */
typedef struct @NAME@_instance @NAME@_instance;

/* `options` may be null. On failure, `*instance` is null. */
autotune_status @NAME@_create(const autotune_options* options, @NAME@_instance** instance);
autotune_status @NAME@_run(@NAME@_instance* instance@PARAMETERS@);
void @NAME@_destroy(@NAME@_instance* instance);

const char* @NAME@_status_text(autotune_status status);
/* What more there is to say of the failure of the instance's last call: which node refused its input, or what
   is the matter with a GPU. With null, the same of this thread's last @NAME@_create. Otherwise "". */
const char* @NAME@_error_text(const @NAME@_instance* instance);
)";

constexpr const char* kModelFunctions = R"(
AT_EXPORT autotune_status @NAME@_create(const autotune_options* options, @NAME@_instance** instance) {
  static const at_weights weights = {"@NAME@.weights", @CHECKSUM@u};
  if (instance == NULL) return AUTOTUNE_BAD_ARGUMENT;
  void* made = NULL;
  const autotune_status status = at_create(&at_model, &weights, options, &made);
  *instance = (@NAME@_instance*)made;
  return status;
}

AT_EXPORT autotune_status @NAME@_run(@NAME@_instance* instance@PARAMETERS@) {
  void* const pointers[] = {@POINTERS@NULL};
  return instance != NULL ? at_run(instance, pointers) : AUTOTUNE_BAD_ARGUMENT;
}

AT_EXPORT void @NAME@_destroy(@NAME@_instance* instance) { at_destroy(instance); }

AT_EXPORT const char* @NAME@_status_text(autotune_status status) { return at_status_text(status); }

AT_EXPORT const char* @NAME@_error_text(const @NAME@_instance* instance) { return at_error_text(instance); }
)";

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

// The parts of those texts that list the inputs and the outputs.
struct Interface {
  std::string ports, parameters, pointers, names, arrays, fills, arguments, prints;

  Json add(const std::string& library, const model::Port& port, const std::string& parameter,
           bool is_output) {
    const std::string type = element_type(port.dtype);
    const std::string dtype(name_of(port.dtype));
    const std::string macro = upper_case(fmt::format("{}_{}_ELEMENTS", library, parameter));
    const std::string limit = port.index_limit ? fmt::format(", each below {}", *port.index_limit) : "";
    ports += fmt::format("#define {} {} /* '{}': {} {}{} */\n", macro, port.elements(), commented(port.name),
                         dtype, graph::list_text(port.shape), limit);
    parameters += fmt::format(", {}{}* {}", is_output ? "" : "const ", type, parameter);
    pointers += fmt::format("(void*){}, ", parameter);
    names += c_literal(parameter) + ", ";
    arrays += fmt::format("  {0}* {1} = calloc({2}, sizeof({0}));\n", type, parameter, macro);
    if (const int64_t filler = is_output ? 0 : example_element(port); filler != 0)
      fills += fmt::format("  for (size_t i = 0; i < {}; ++i) {}[i] = {};\n", macro, parameter, filler);
    arguments += ", " + parameter;
    if (is_output && port.elements() != 0)
      prints += fmt::format("  printf(\"{0}[0] = %g\\n\", (double){0}[0]);\n", parameter);
    return Json::object({{"name", port.name},
                         {"parameter", parameter},
                         {"dtype", dtype},
                         {"shape", spelling_of(port.shape)}});
  }
};

}  // namespace

std::string library_name(std::string_view wish) {
  const std::string name = Identifiers().take(wish);
  // These would meet the runtime's names, the system's, or those of the files beside it.
  const bool is_taken = name.size() <= 2 || name.starts_with("at_") || name == "autotune" ||
                        name == "example" || name == "timer" || is_system_header(name);
  return is_taken || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "model_" + name : name;
}

void claim_model_library(const Destination& destination, const std::string& name) {
  Library::claim_files(destination, name);
  destination.claim(name + ".weights", kWeightsFile);
  destination.claim("manifest.json", kManifestFile);
}

Json write_model_library(const model::Model& model, const model::Tuning& tuning,
                         const model::Executable& executable, bool is_checked, const std::string& name,
                         const Destination& destination) {
  const Plan& plan = executable.plan;
  Interface interface;
  Json manifest = Json::object({{"version", 1},
                                {"name", name},
                                {"target", tuning.identity()},
                                {"library", "lib" + name + ".so"},
                                {"header", name + ".h"},
                                {"weights", name + ".weights"},
                                {"tuned", executable.tuned()},
                                {"untuned", executable.untuned()},
                                {"adapted", executable.adapted()},
                                {"checked", is_checked}});
  const Math math = autotune::math_of(model);
  manifest.set("math", name_of(math));
  for (const bool is_output : {false, true}) {
    Json listed = Json::array();
    for (const model::Port& port : is_output ? model.outputs : model.inputs) {
      listed.push_back(interface.add(
          name, port, fmt::format("{}{}", is_output ? "output" : "input", listed.as_array().size()),
          is_output));
    }
    manifest.set(is_output ? "outputs" : "inputs", std::move(listed));
  }

  const bool keeps_setup = tuning.device.kind != TargetKind::kCpu;
  const Ports ports = ports_of(model, executable);
  const BufferLayout layout = model_layout(plan, ports, keeps_setup);
  std::string weights = packed_weights(model, executable, layout, tuning.device);
  const uint64_t checksum = at_checksum(weights.data(), weights.size());
  destination.add(name + ".weights", kWeightsFile, weights.insert(0, AT_WEIGHTS_MAGIC));
  manifest.set("weights_bytes", layout.packed_bytes()).set("workspace_bytes", layout.workspace_bytes());
  const std::optional<CudaParts> cuda = cuda_parts_of(executable, tuning.device);
  if (cuda) manifest.set("needs", cuda->needs());
  destination.add("manifest.json", kManifestFile, manifest.pretty() + "\n");

  Library library(name, tuning.device, cuda);
  library.add_model_runtime();
  library.add_plan("at_model", layout, keeps_setup ? plan.setup : std::vector<Launch>(), plan.call,
                   ports.assertions);
  library.add_functions(filled_in(kModelFunctions, {{"NAME", name},
                                                    {"CHECKSUM", std::to_string(checksum)},
                                                    {"PARAMETERS", interface.parameters},
                                                    {"POINTERS", interface.pointers}}));
  std::string declarations = filled_in(
      kModelDeclarations, {{"NAME", name}, {"PORTS", interface.ports}, {"PARAMETERS", interface.parameters}});
  if (math != Math::kFloat32)
    declarations +=
        fmt::format("\n/* Tensor cores round the factors of its products to {}, as --math has asked. */\n",
                    name_of(math));
  if (cuda) {
    library.add_functions(cuda_functions(name, interface.parameters, interface.pointers, interface.names));
    declarations += cuda_declarations(name, interface.parameters, *cuda);
  }
  library.write(destination, fmt::format("The model {}, for {}.", name, tuning.identity()), declarations,
                filled_in(kModelExample, {{"NAME", name},
                                          {"ARRAYS", interface.arrays + interface.fills},
                                          {"ARGUMENTS", interface.arguments},
                                          {"PRINTS", interface.prints}}));
  return manifest;
}

}  // namespace autotune::exported
