#include "runtime/instance.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/memory.h"
#include "runtime/packing.h"
#include "runtime/plan_tables.h"
#include "support/text.h"

namespace autotune {
namespace {

const at_driver* driver_for(std::string_view isa) {
  return isa == "cuda" ? &at_cuda_driver : isa == "opencl" ? &at_opencl_driver : nullptr;
}

const char* cure_for(at_cause cause) {
  if (cause == AT_NO_FUNCTION) return "it is too old, or not the library that was meant";
  return cause == AT_NO_DOUBLES ? "convert the model to float32, or choose another --target" : "";
}

EnvironmentError error_for(const at_failure& failure, const std::string& launch) {
  const std::unique_ptr<char, void (*)(void*)> words(at_explain(&failure), std::free);
  if (words == nullptr) return EnvironmentError(at_status_text(AUTOTUNE_DEVICE_FAILED));
  return EnvironmentError(printable((launch.empty() ? "" : launch + ": ") + words.get()),
                          cure_for(failure.cause));
}

}  // namespace

GpuFailed::GpuFailed(const at_failure& failure, std::string launch)
    : EnvironmentError(error_for(failure, launch)), launch(std::move(launch)) {}

// It stays in its place, since the C points into it.
struct PlanInstance::State {
  State(const Plan& given, Ports given_ports, const InstanceOptions& options)
      : plan(given),
        ports(std::move(given_ports)),
        isa(options.isa),
        driver(driver_for(isa)),
        layout(model_layout(plan, ports, driver != nullptr)),
        section(isa),
        tables(layout, driver != nullptr ? plan.setup : kNoLaunches, plan.call, ports.assertions, section),
        view(tables.plan()),
        pointers(ports.inputs.size() + ports.outputs.size()) {
    view.isa = isa.c_str();
    view.threads = options.threads;
    view.driver = driver;
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    at_cpu_destroy(on_cpu);
    at_gpu_destroy(on_gpu);
  }

  void load_on_cpu(const ConstantBytes& constants, const InstanceOptions& options) {
    view.code = reinterpret_cast<const unsigned char*>(code.emplace(section.bytes()).start());
    const autotune_options wanted{.pool = options.pool};
    check(at_cpu_create(&view, &wanted, &on_cpu));
    pack_weights(layout, constants, plan.setup, isa, on_cpu->packed, on_cpu->threads);
  }

  void load_on_gpu(const ConstantBytes& constants, const InstanceOptions& options) {
    view.code = reinterpret_cast<const unsigned char*>(section.bytes().data());
    const autotune_options wanted{.device = options.device,
                                  .driver = options.driver.empty() ? nullptr : options.driver.c_str()};
    check(at_gpu_create(&view, &wanted, options.gpu, &on_gpu));
    const Allocation packed = allocate_aligned(view.packed_bytes);
    pack_weights(layout, constants, {}, isa, packed.get());
    check(at_gpu_load(on_gpu, packed.get()));
  }

  void check(autotune_status status) const {
    if (status == AUTOTUNE_OK) return;
    if (status == AUTOTUNE_BAD_INPUT || status == AUTOTUNE_BAD_SIZE)
      throw AssertionFailed(printable(on_cpu != nullptr ? on_cpu->refusal : on_gpu->refusal));
    if (status == AUTOTUNE_UNSUPPORTED && on_cpu != nullptr) throw EnvironmentError(on_cpu->refusal);
    if (status == AUTOTUNE_BAD_ARGUMENT) throw InputError(at_status_text(status));
    if (on_gpu == nullptr || on_gpu->gpu == nullptr || on_gpu->gpu->failure.cause == AT_NO_FAILURE)
      throw EnvironmentError(at_status_text(status));
    const at_failure& failure = on_gpu->gpu->failure;
    if (failure.launch != nullptr) throw GpuFailed(failure, launch_name(failure.launch - on_gpu->launches));
    throw GpuFailed(failure, status == AUTOTUNE_UNSUPPORTED ? launch_name(on_gpu->loaded_count) : "");
  }

  const std::string& launch_name(int64_t row) const {
    return row < view.setup_count ? plan.setup[row].name : plan.call[row - view.setup_count].name;
  }

  static inline const std::vector<Launch> kNoLaunches;

  const Plan plan;
  const Ports ports;
  const std::string isa;
  const at_driver* driver;  // null for a CPU
  const BufferLayout layout;
  CodeSection section;
  const PlanTables tables;
  at_plan view;
  std::optional<CodeMapping> code;
  std::vector<void*> pointers;
  std::vector<int64_t> given_sizes;
  at_cpu_instance* on_cpu = nullptr;
  at_gpu_instance* on_gpu = nullptr;
};

PlanInstance::PlanInstance(const Plan& plan, const Ports& ports, const ConstantBytes& constants,
                           const InstanceOptions& options) {
  validate(plan, ports);
  state_ = std::make_unique<State>(plan, ports, options);
  state_->driver != nullptr ? state_->load_on_gpu(constants, options)
                            : state_->load_on_cpu(constants, options);
}

PlanInstance::PlanInstance(PlanInstance&&) noexcept = default;
PlanInstance& PlanInstance::operator=(PlanInstance&&) noexcept = default;
PlanInstance::~PlanInstance() = default;

void PlanInstance::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                       const Sizes& sizes) {
  State& state = *state_;
  if (inputs.size() != state.ports.inputs.size() || outputs.size() != state.ports.outputs.size()) {
    throw InputError(fmt::format("the model has {} inputs and {} outputs, and was given {} and {}",
                                 state.ports.inputs.size(), state.ports.outputs.size(), inputs.size(),
                                 outputs.size()));
  }
  const auto writable = [](const void* input) { return const_cast<void*>(input); };
  std::ranges::copy(outputs, std::ranges::transform(inputs, state.pointers.begin(), writable).out);
  state.given_sizes.clear();
  for (const CallSize& size : state.plan.sizing.sizes) {
    if (size.input) continue;
    const auto given = sizes.find(size.name);
    if (given == sizes.end()) throw InputError("the call does not say what " + size.name + " is");
    state.given_sizes.push_back(given->second);
  }
  const at_call call{state.given_sizes.data(), state.pointers.data()};
  state.check(state.on_cpu != nullptr ? at_cpu_run(state.on_cpu, &call) : at_gpu_run(state.on_gpu, &call));
}

std::vector<Seconds> PlanInstance::profile(std::span<const void* const> inputs,
                                           std::span<void* const> outputs, const Sizes& sizes) {
  expect(state_->on_cpu != nullptr, "a GPU is profiled by its events");
  std::vector<Seconds> seconds(state_->plan.call.size());
  const auto stop = [](at_cpu_instance* instance) { instance->launch_seconds = nullptr; };
  const std::unique_ptr<at_cpu_instance, decltype(stop)> profiled(state_->on_cpu);
  profiled->launch_seconds = seconds.data();
  run(inputs, outputs, sizes);
  return seconds;
}

bool PlanInstance::has_graph() const { return state_->on_gpu != nullptr && state_->on_gpu->graph != nullptr; }

void PlanInstance::replay() {
  expect(has_graph(), "only a graph is replayed");
  state_->check(at_gpu_replay(state_->on_gpu));
}

std::span<const at_gpu_launch> PlanInstance::gpu_launches() const {
  expect(state_->on_gpu != nullptr, "the plan is for a CPU");
  return {state_->on_gpu->launches + state_->view.setup_count, state_->plan.call.size()};
}

}  // namespace autotune
