#include "onednn_kernels.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>

#include "ir/test_data.h"
#include "onednn_recipes.h"
#include "worker/evict.h"
#include "worker/mapping.h"

namespace autotune::bench {
namespace {

constexpr int64_t kEvictionPiece = 64 << 10;

// Constants are reordered once. Reorders of anything else are part of each call.
class OnednnKernel final : public Contender {
 public:
  OnednnKernel(const Compute& compute, const Recipe& recipe, OpenMpTeam& team)
      : team_(team), engine_(recipe.primitive.get_engine()), stream_(engine_) {
    team_.start();
    const Recipe::Binding& output = recipe.bindings.back();
    output_ = allocate(output.given);
    const dnnl::memory destination = output.wanted == output.given ? output_ : allocate(output.wanted);

    Step main{dnnl::primitive(recipe.primitive), {}};
    main.add(DNNL_ARG_DST, destination);
    main.add(DNNL_ARG_SCRATCHPAD, allocate(recipe.primitive.scratchpad_desc()));
    for (const Recipe::Binding& input : std::span(recipe.bindings).first(recipe.bindings.size() - 1)) {
      if (input.argument == DNNL_ARG_DST) {
        bind_summand(compute, input, destination);
      } else {
        main.add(input.argument, prepare_input(compute, input));
      }
    }
    call_.push_back(main);
    if (output.wanted != output.given) call_.push_back(reorder(destination, output_));
    team_.stop();
  }

  std::vector<float> output() override {
    if (summand_) fill_seeded(floats_of(output_), *summand_);
    time_calls(1);
    const std::span<const float> values = floats_of(output_);
    return {values.begin(), values.end()};
  }

  void make_constants_cold() override {
    team_.start();
    for (const dnnl::memory& constant : constants_) {
      const std::span<std::byte> bytes = std::as_writable_bytes(floats_of(constant));
      const int64_t size = std::ssize(bytes);
#pragma omp parallel for schedule(static)
      for (int64_t at = 0; at < size; at += kEvictionPiece) {
        evict_from_caches(bytes.subspan(at, std::min(kEvictionPiece, size - at)));
      }
    }
  }

  Seconds time_calls(int64_t calls) override {
    team_.start();
    const Seconds start = monotonic_now();
    for (int64_t call = 0; call < calls; ++call) {
      for (const Step& step : call_) run(step);
    }
    return monotonic_now() - start;
  }

  void rest() override { team_.stop(); }

 private:
  // For the C interface, which unlike the C++ one does not rebuild the arguments in each call.
  struct Step {
    dnnl::primitive primitive;
    std::vector<dnnl_exec_arg_t> arguments;

    void add(int argument, const dnnl::memory& memory) { arguments.push_back({argument, memory.get()}); }
  };

  static std::span<float> floats_of(const dnnl::memory& memory) {
    return {static_cast<float*>(memory.get_data_handle()), memory.get_desc().get_size() / sizeof(float)};
  }

  dnnl::memory allocate(const dnnl::memory::desc& desc) {
    const GuardedBuffer& buffer = buffers_.emplace_back(static_cast<int64_t>(desc.get_size()));
    return memories_.emplace_back(desc, engine_, buffer.data());
  }

  dnnl::memory seeded(const Compute& compute, const Recipe::Binding& input) {
    dnnl::memory memory = allocate(input.given);
    fill_seeded(floats_of(memory), test_data(compute, input.tensor));
    return memory;
  }

  dnnl::memory prepare_input(const Compute& compute, const Recipe::Binding& input) {
    const bool constant = compute.tensors[input.tensor].is_constant();
    dnnl::memory memory = seeded(compute, input);
    if (input.wanted != input.given) {
      const dnnl::memory given = std::exchange(memory, allocate(input.wanted));
      constant ? run(reorder(given, memory)) : call_.push_back(reorder(given, memory));
    }
    if (constant) constants_.push_back(memory);
    return memory;
  }

  // In the task's own layout the sum overwrites its input, as it would in a network, and nothing is copied.
  void bind_summand(const Compute& compute, const Recipe::Binding& input, const dnnl::memory& destination) {
    if (input.wanted == input.given) {
      summand_ = test_data(compute, input.tensor);
    } else {
      call_.push_back(reorder(seeded(compute, input), destination));
    }
  }

  static Step reorder(const dnnl::memory& from, const dnnl::memory& to) {
    return {dnnl::reorder(from, to), {{DNNL_ARG_FROM, from.get()}, {DNNL_ARG_TO, to.get()}}};
  }

  void run(const Step& step) const {
    const auto count = static_cast<int>(step.arguments.size());
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(step.primitive.get(), stream_.get(), count, step.arguments.data()),
        "oneDNN could not run a primitive");
  }

  OpenMpTeam& team_;
  dnnl::engine engine_;
  dnnl::stream stream_;
  std::list<GuardedBuffer> buffers_;
  std::vector<dnnl::memory> memories_;  // steps hold only their handles
  std::vector<dnnl::memory> constants_;
  dnnl::memory output_;
  std::optional<SeededData> summand_;  // what the output must hold before a call
  std::vector<Step> call_;
};

}  // namespace

void offer_onednn_kernels(const Task& task, OpenMpTeam& team, Selection& selection) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  for (const Recipe& recipe : recipes_for(task, engine))
    selection.offer({std::make_unique<OnednnKernel>(task.compute, recipe, team), recipe.description});
}

std::string onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace autotune::bench
