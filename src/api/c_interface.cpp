// The functions of autotune.h. No exception leaves them.

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "api/autotune.h"
#include "api/compiler.h"
#include "api/digest.h"
#include "api/host_guard.h"
#include "api/instance.h"
#include "model/lowering.h"
#include "onnx/import.h"
#include "plan/wire.h"
#include "support/text.h"
#include "support/version.h"

using namespace autotune;
using namespace autotune::api;

struct autotune_model {
  std::shared_ptr<const Module> module;
  int threads = 1;
  std::string report;
  std::deque<std::string> type_names;
  std::vector<autotune_port> inputs;
  std::vector<autotune_port> outputs;
};

struct autotune_instance {
  std::shared_ptr<const Module> module;
  std::optional<autotune_threads> pool;
  Instance instance;
};

namespace {

thread_local std::string last_error;

struct BadArgument : InputError {
  using InputError::InputError;
};

void require_argument(bool holds, const char* complaint) {
  if (!holds) throw BadArgument(complaint);
}

autotune_status failure(autotune_status status, const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  last_error = error.what();
  if (ours != nullptr && !ours->hint().empty()) last_error += "\nhint: " + ours->hint();
  return status;
}

// `lack` is the status for what the machine cannot give.
autotune_status guarded(autotune_status lack, const auto& work) noexcept {
  try {
    work();
    return AUTOTUNE_OK;
  } catch (const BadArgument& error) {
    return failure(AUTOTUNE_BAD_ARGUMENT, error);
  } catch (const SizesRefused& error) {
    return failure(AUTOTUNE_BAD_SIZE, error);
  } catch (const AssertionFailed& error) {
    return failure(AUTOTUNE_BAD_INPUT, error);
  } catch (const GpuFailed& error) {
    return failure(AUTOTUNE_DEVICE_FAILED, error);
  } catch (const EnvironmentError& error) {
    return failure(lack, error);
  } catch (const Error& error) {
    return failure(AUTOTUNE_BAD_MODEL, error);
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
    return AUTOTUNE_OUT_OF_RESOURCES;
  } catch (const std::exception& error) {
    return failure(AUTOTUNE_INTERNAL_ERROR, error);
  }
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::vector<std::string> texts_of(const char* const* list) {
  std::vector<std::string> texts;
  for (; list != nullptr && *list != nullptr; ++list) texts.emplace_back(*list);
  return texts;
}

std::vector<autotune_port> ports_of(const std::vector<PortType>& types, autotune_model& model) {
  std::vector<autotune_port> ports;
  for (const PortType& type : types) {
    if (type.shape.size() > AUTOTUNE_MAX_RANK)
      throw InputError(fmt::format("'{}' has more than 16 axes", printable(type.name)));
    autotune_port port{type.name.c_str(), static_cast<int32_t>(type.type_number),
                       model.type_names.emplace_back(name_of(type.type())).c_str(),
                       static_cast<int32_t>(type.shape.size())};
    std::ranges::transform(type.shape, port.shape, [](const Extent& extent) {
      return autotune_range{extent.text.c_str(), extent.least, extent.most};
    });
    ports.push_back(port);
  }
  return ports;
}

std::string report_on(const Compiler& compiler, const ModuleDescription& description, bool was_cached) {
  using graph::operator+;
  return Json::object({{"target", chip_in(identity_of(compiler.device(), CacheMode::kWarm))},
                       {"threads", compiler.threads()},
                       {"tasks", description.tasks},
                       {"tuned", description.tuned},
                       {"cached", was_cached},
                       {"notes", description.notes},
                       {"warnings", compiler.warnings() + description.warnings}})
      .dump();
}

std::unique_ptr<autotune_model> open_model(const std::string& path, const autotune_model_options& given) {
  require_argument(path != "-", "a library does not read its host's standard input");
  const std::vector<std::string> shapes = texts_of(given.shapes), dims = texts_of(given.dims),
                                 values = texts_of(given.values);
  graph::ModelOptions options = graph::parse_model_options(shapes, dims, values);
  const Compiler compiler({texts_of(given.logs), text_of(given.target), given.threads, text_of(given.math),
                           given.exact != 0, text_of(given.cache)});
  options.earlier_flags = compiler.logs().size_flags_for(path);
  const graph::SourceModel source = graph::read_onnx(path);
  const std::string subject = within(display_name(path), [&] { return digest_of(source); }) +
                              wire::encode(std::vector{shapes, dims, values, options.earlier_flags});

  auto model = std::make_unique<autotune_model>(autotune_model{compiler.cached(subject), compiler.threads()});
  const bool was_cached = model->module != nullptr;
  if (!was_cached) {
    const graph::Graph graph = import_onnx(path, source, options);
    model->module = within(display_name(path), [&] {
      return compiler.compile(subject, model::lower_graph(graph, Layout::kChannelsLast));
    });
  }
  const ModuleDescription& description = model->module->description();
  model->report = report_on(compiler, description, was_cached);
  model->inputs = ports_of(description.inputs, *model);
  model->outputs = ports_of(description.outputs, *model);
  return model;
}

bool has_rank(const autotune_array& array) { return array.rank >= 0 && array.rank <= AUTOTUNE_MAX_RANK; }

std::span<const int64_t> shape_of(const autotune_array& array) {
  return {array.shape, static_cast<size_t>(array.rank)};
}

void check_array(std::string_view kind, const PortType& port, const autotune_array& array) {
  const auto refuse = [&](const std::string& complaint) {
    throw BadArgument(fmt::format("{} '{}' {}", kind, printable(port.name), complaint));
  };
  if (array.type != port.type_number) {
    refuse(fmt::format("is {}, and must be {}", name_of(graph::ElementType::numbered(array.type)),
                       name_of(port.type())));
  }
  if (!has_rank(array))
    refuse(fmt::format("has the rank {}, and must have {}", array.rank, port.shape.size()));
  if (array.data == nullptr && std::ranges::count(shape_of(array), 0) == 0) refuse("has no data");
  if (reinterpret_cast<uintptr_t>(array.data) % std::max(bits_of(port.type()) / 8, 1) != 0)
    refuse("is not aligned for its type");
}

std::vector<ArrayView> views_of(const Module& module, const autotune_array* inputs) {
  const std::vector<PortType>& ports = module.description().inputs;
  require_argument(inputs != nullptr || ports.empty(), "the list of inputs is null");
  std::vector<ArrayView> views;
  views.reserve(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    check_array("input", ports[i], inputs[i]);
    views.push_back({inputs[i].data, shape_of(inputs[i])});
  }
  return views;
}

void require_apart(const std::vector<PortType>& outputs, std::span<void* const> places,
                   const CallSizes& sizes) {
  std::vector<std::pair<uintptr_t, const PortType*>> starts;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (sizes.bytes_of(outputs[i]) > 0)
      starts.emplace_back(reinterpret_cast<uintptr_t>(places[i]), &outputs[i]);
  }
  std::ranges::sort(starts);
  const auto first = std::ranges::adjacent_find(starts, [&](const auto& lower, const auto& higher) {
    return std::cmp_less(higher.first - lower.first, sizes.bytes_of(*lower.second));
  });
  if (first == starts.end()) return;
  throw BadArgument(fmt::format("outputs '{}' and '{}' overlap", printable(first[0].second->name),
                                printable(first[1].second->name)),
                    "give each output memory of its own");
}

const autotune_port* listed(const std::vector<autotune_port>* ports, size_t* count) {
  if (count != nullptr) *count = ports != nullptr ? ports->size() : 0;
  return ports != nullptr ? ports->data() : nullptr;
}

}  // namespace

const char* autotune_version() { return version().data(); }

const char* autotune_last_error() { return last_error.c_str(); }

autotune_status autotune_model_open(const char* path, const autotune_model_options* options,
                                    autotune_model** model) {
  const autotune_model_options given = options != nullptr ? *options : autotune_model_options{};
  const bool is_for_gpu =
      given.target != nullptr && *given.target != 0 && std::string_view(given.target) != "cpu";
  if (model != nullptr) *model = nullptr;
  return guarded(is_for_gpu ? AUTOTUNE_NO_DEVICE : AUTOTUNE_OUT_OF_RESOURCES, [&] {
    require_argument(path != nullptr && model != nullptr, "the path or the place for the model is null");
    const HostGuard guard(is_for_gpu ? HostGuard::Forks::kGoOn : HostGuard::Forks::kWait);
    *model = open_model(path, given).release();
  });
}

void autotune_model_close(autotune_model* model) { delete model; }

const autotune_port* autotune_model_inputs(const autotune_model* model, size_t* count) {
  return listed(model != nullptr ? &model->inputs : nullptr, count);
}

const autotune_port* autotune_model_outputs(const autotune_model* model, size_t* count) {
  return listed(model != nullptr ? &model->outputs : nullptr, count);
}

const char* autotune_model_report(const autotune_model* model) {
  return model != nullptr ? model->report.c_str() : nullptr;
}

autotune_status autotune_model_describe_outputs(const autotune_model* model, const autotune_array* inputs,
                                                autotune_array* outputs) {
  return guarded(AUTOTUNE_OUT_OF_RESOURCES, [&] {
    require_argument(model != nullptr && outputs != nullptr, "the model or the list of outputs is null");
    const CallSizes sizes = model->module->sizes_of(views_of(*model->module, inputs));
    for (const PortType& port : model->module->description().outputs) {
      autotune_array& output = *outputs++;
      output.type = static_cast<int32_t>(port.type_number);
      output.rank = static_cast<int32_t>(port.shape.size());
      std::ranges::copy(sizes.shape_of(port), output.shape);
    }
  });
}

size_t autotune_array_bytes(const autotune_array* array) {
  if (array == nullptr || !has_rank(*array)) return 0;
  size_t bits = bits_of(graph::ElementType::numbered(array->type));
  for (const int64_t extent : shape_of(*array)) {
    if (extent < 0 || __builtin_mul_overflow(bits, extent, &bits)) return 0;
  }
  return bits / 8 + (bits % 8 != 0 ? 1 : 0);
}

autotune_status autotune_instance_create(const autotune_model* model, const autotune_threads* pool,
                                         autotune_instance** instance) {
  if (instance != nullptr) *instance = nullptr;
  return guarded(AUTOTUNE_OUT_OF_RESOURCES, [&] {
    require_argument(model != nullptr && instance != nullptr,
                     "the model or the place for the instance is null");
    if (pool == nullptr) {
      *instance =
          new autotune_instance{model->module, std::nullopt, {model->threads, Instance::Threads::kOwn}};
      return;
    }
    require_argument(pool->run != nullptr && pool->count >= 1 && pool->count <= AT_MOST_THREADS,
                     "a pool needs its function, and a count from 1 to 4096");
    *instance = new autotune_instance{model->module, *pool, {pool->count, Instance::Threads::kLent}};
  });
}

void autotune_instance_destroy(autotune_instance* instance) { delete instance; }

autotune_status autotune_instance_run(autotune_instance* instance, const autotune_array* inputs,
                                      const autotune_array* outputs) {
  return guarded(AUTOTUNE_OUT_OF_RESOURCES, [&] {
    require_argument(instance != nullptr && outputs != nullptr,
                     "the instance or the list of outputs is null");
    const Module& module = *instance->module;
    const std::vector<ArrayView> views = views_of(module, inputs);
    const CallSizes sizes = module.sizes_of(views);
    std::vector<void*> places;
    for (const PortType& port : module.description().outputs) {
      const autotune_array& output = *outputs++;
      check_array("output", port, output);
      if (const std::vector<int64_t> shape = sizes.shape_of(port);
          !std::ranges::equal(shape, shape_of(output))) {
        throw BadArgument(
            fmt::format("output '{}' has the shape [{}], and must have {}", printable(port.name),
                        fmt::join(shape_of(output), ", "), graph::list_text(shape)),
            "autotune_model_describe_outputs gives the shapes");
      }
      places.push_back(output.data);
    }
    require_apart(module.description().outputs, places, sizes);
    instance->instance.run(module, sizes, views, places, instance->pool ? &*instance->pool : nullptr);
  });
}
