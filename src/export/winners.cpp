#include <fmt/format.h>

#include "export/c_text.h"
#include "export/file_kinds.h"
#include "export/named_winner.h"
#include "onnx/shapes.h"

namespace autotune::exported {
namespace {

NamedWinner named(const Winner& winner, Identifiers& identifiers) {
  const Task& task = winner.task;
  NamedWinner result{winner, "tuned_" + identifiers.take(task.name)};
  const Json* layout = task.definition.find("layout");
  result.comment = fmt::format(
      "/* {}: {}{}", commented(task.name), commented(task.summary),
      layout != nullptr ? fmt::format("\n   Images are {}, and any weights as in ONNX.", layout->as_string())
                        : "");
  const std::vector<std::string> names = parameter_names(task.compute);
  Json tensors = Json::array();
  for (size_t id = 0; id < names.size(); ++id) {
    const Tensor& tensor = task.compute.tensors[id];
    if (tensor.role == Role::kTemporary) continue;
    const char* role = tensor.role == Role::kOutput ? "output" : tensor.is_constant() ? "constant" : "input";
    result.comment += fmt::format("\n     {}: {}, {} {}", names[id], role, name_of(tensor.dtype),
                                  commented(graph::list_text(tensor.shape)));
    if (tensor.values)
      result.comment +=
          fmt::format("; every element must be from {} to {}", tensor.values->least, tensor.values->most);
    tensors.push_back(Json::object({{"name", names[id]},
                                    {"role", role},
                                    {"dtype", name_of(tensor.dtype)},
                                    {"shape", spelling_of(tensor.shape)}}));
  }
  result.comment += fmt::format("\n   In full: {} */\n", commented(task.definition.dump()));
  result.entry = Json::object({{"name", task.name},
                               {"task", task.key},
                               {"prefix", result.prefix},
                               {"definition", task.definition},
                               {"config", winner.config},
                               {"seconds", winner.seconds},
                               {"tensors", std::move(tensors)}});
  return result;
}

}  // namespace

// The suffix keeps a user's name for a tensor from being a keyword or a macro.
std::vector<std::string> parameter_names(const Compute& compute) {
  Identifiers identifiers;
  std::vector<std::string> names;
  for (const Tensor& tensor : compute.tensors) names.push_back(identifiers.take(tensor.name) + "_data");
  return names;
}

void KernelSet::write_manifest() const {
  Json kernels = Json::array();
  for (const NamedWinner& winner : winners) kernels.push_back(winner.entry);
  const Json manifest = Json::object({{"version", 1},
                                      {"target", identity_of(device, cache)},
                                      {"device", to_json(device)},
                                      {"header", std::string(kKernelsName) + ".h"},
                                      {"kernels", std::move(kernels)}});
  destination.add("manifest.json", kManifestFile, manifest.pretty(4) + "\n");
}

void write_winners(const std::vector<Winner>& winners, const Target& device, CacheMode cache,
                   const Destination& destination) {
  destination.claim("manifest.json", kManifestFile);
  KernelSet kernel_set{.device = device, .cache = cache, .destination = destination};
  Identifiers identifiers;
  for (const Winner& winner : winners) kernel_set.winners.push_back(named(winner, identifiers));
  device.kind == TargetKind::kCpu ? write_cpu_winners(kernel_set) : write_gpu_winners(kernel_set);
}

}  // namespace autotune::exported
