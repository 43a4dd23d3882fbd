#include "export/model_library.h"

#include <fmt/format.h>

#include "compile/allowed_math.h"
#include "compile/loading.h"
#include "export/c_text.h"
#include "export/file_kinds.h"
#include "export/library.h"
#include "export/model_interface.h"
#include "export/weights.h"
#include "runtime/exported/weights.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

constexpr const char* kModelDeclarations =
    R"(/* Arrays are dense and row-major, in the host's memory, and must not overlap. */
@PORTS@/* An instance is for one thread at a time. Different instances may run at once. */
typedef struct @NAME@_instance @NAME@_instance;

/* `options` may be null. On failure, `*instance` is null. */
autotune_status @NAME@_create(const autotune_options* options, @NAME@_instance** instance);
autotune_status @NAME@_run(@NAME@_instance* instance@PARAMETERS@);
void @NAME@_destroy(@NAME@_instance* instance);

const char* @NAME@_status_text(autotune_status status);
/* What more there is to say of the failure of the instance's last call: which size is wrong, which node refused its
   input, or what is the matter with a GPU. With null, the same of this thread's last @NAME@_create, or
   request for shapes. Otherwise "". */
const char* @NAME@_error_text(const @NAME@_instance* instance);
)";

constexpr const char* kStateDeclarations = R"(
/* A state is an input and an output in one array, which a call changes in place. They lie in its corner: it is
   laid out for the shape given above, whatever part of it they take. Give the same array to each call, or null
   each time for the instance's own. A GPU's instance keeps its own on the GPU, whereas @NAME@_run copies yours
   there, over the instance's, and back.

   Sets the instance's own to zeros, as they are at first. */
autotune_status @NAME@_clear_states(@NAME@_instance* instance);
)";

constexpr const char* kStateFunctions = R"(
AT_EXPORT autotune_status @NAME@_clear_states(@NAME@_instance* instance) {
  return instance != NULL ? at_clear_states(instance) : AUTOTUNE_BAD_ARGUMENT;
}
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
  return instance != NULL ? at_run(instance, &(at_call){@SIZES@, pointers}) : AUTOTUNE_BAD_ARGUMENT;
}

AT_EXPORT void @NAME@_destroy(@NAME@_instance* instance) { at_destroy(instance); }

AT_EXPORT const char* @NAME@_status_text(autotune_status status) { return at_status_text(status); }

AT_EXPORT const char* @NAME@_error_text(const @NAME@_instance* instance) { return at_error_text(instance); }
)";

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
  Plan plan = executable.plan;
  const ModelInterface interface(name, model, plan);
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
  interface.describe_in(manifest);

  const bool keeps_setup = tuning.device.kind != TargetKind::kCpu;
  const Ports ports = ports_of(model, executable);
  const BufferLayout layout = model_layout(plan, ports, keeps_setup);
  std::string weights = packed_weights(model, executable, layout, tuning.device);
  const uint64_t checksum = at_checksum(weights.data(), weights.size());
  destination.add(name + ".weights", kWeightsFile, weights.insert(0, AT_WEIGHTS_MAGIC));
  manifest.set("weights_bytes", layout.packed_bytes())
      .set("workspace_bytes", layout.workspace_bytes() + layout.varying_bytes());
  const std::optional<CudaParts> cuda = cuda_parts_of(executable, tuning.device);
  if (cuda) manifest.set("needs", cuda->needs());
  if (const std::set<std::string> features = features_used(plan.call); !features.empty())
    manifest.set("features", std::vector(features.begin(), features.end()));
  destination.add("manifest.json", kManifestFile, manifest.pretty() + "\n");

  Library library(name, tuning.device, cuda);
  library.add_model_runtime();
  library.add_plan("at_model", layout, keeps_setup ? plan.setup : std::vector<Launch>(), plan.call,
                   ports.assertions);
  const CallParameters& call = interface.on_host();
  library.add_functions(filled_in(kModelFunctions, {{"NAME", name},
                                                    {"CHECKSUM", std::to_string(checksum)},
                                                    {"PARAMETERS", call.declared},
                                                    {"POINTERS", call.pointers},
                                                    {"SIZES", interface.given_sizes()}}));
  library.add_functions(interface.functions("at_model"));
  std::string declarations =
      filled_in(kModelDeclarations,
                {{"NAME", name}, {"PORTS", interface.declarations()}, {"PARAMETERS", call.declared}});
  if (!model.states.empty()) {
    library.add_functions(filled_in(kStateFunctions, {{"NAME", name}}));
    declarations += filled_in(kStateDeclarations, {{"NAME", name}});
  }
  if (math != Math::kFloat32)
    declarations +=
        fmt::format("\n/* Tensor cores round the factors of its products to {}, as --math has asked. */\n",
                    name_of(math));
  if (cuda) {
    library.add_functions(cuda_functions(name, interface));
    declarations += cuda_declarations(name, interface, *cuda);
  }
  library.write(destination, fmt::format("The model {}, for {}.", name, tuning.identity()), declarations,
                interface.example());
  return manifest;
}

}  // namespace autotune::exported
