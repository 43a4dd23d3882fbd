#include "api/instance.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "support/text.h"

namespace autotune::api {
namespace {

struct ByteRange {
  uintptr_t start;
  uintptr_t end;

  ByteRange(const void* data, int64_t bytes) : start(reinterpret_cast<uintptr_t>(data)), end(start + bytes) {}
  bool overlaps(const ByteRange& other) const {
    return std::max(start, other.start) < std::min(end, other.end);
  }
};

// The first thread to come makes the call, and the others help until it ends. So none waits for one that has
// not started, in whatever order and on however few threads the lender runs them.
autotune_status run_with_guests(at_cpu_instance& instance, const at_call& call,
                                const autotune_threads& lender) {
  struct Visit {
    at_cpu_instance& instance;
    const at_call& call;
    at_pool* pool;
    std::atomic<int> arrivals = 0;
    autotune_status status = AUTOTUNE_BAD_ARGUMENT;
  } visit{instance, call, static_cast<at_pool*>(instance.threads->context)};
  const auto arrive = [](void* erased, int) {
    Visit& visit = *static_cast<Visit*>(erased);
    if (const int thread = visit.arrivals++; thread > 0) return at_pool_help(visit.pool, thread);
    visit.status = at_cpu_run(&visit.instance, &visit.call);
    at_pool_dismiss(visit.pool);
  };
  at_pool_admit(visit.pool);
  lender.run(lender.context, instance.threads->count, arrive, &visit);
  return visit.status;
}

}  // namespace

Instance::Instance(int threads, Threads whose)
    : threads_(whose == Threads::kOwn ? at_threads_create(threads, nullptr)
                                      : at_threads_of(at_pool_create_for_guests(threads), threads),
               at_threads_destroy) {
  if (threads_ == nullptr) throw EnvironmentError("the system refuses to start threads", "ask for fewer");
}

void Instance::run(const Module& module, const CallSizes& sizes, std::span<const ArrayView> inputs,
                   std::span<void* const> outputs, const autotune_threads* lender) {
  bind(module, sizes, inputs, outputs);
  module.on_gpu_ ? run_on_gpu(module, sizes) : run_on_cpu(module, sizes, lender);
}

void Instance::bind(const Module& module, const CallSizes& sizes, std::span<const ArrayView> inputs,
                    std::span<void* const> outputs) {
  const ModuleDescription& description = module.description();
  std::vector<ByteRange> written;
  written.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    written.emplace_back(outputs[i], sizes.bytes_of(description.outputs[i]));
  pointers_.clear();
  copies_.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t bytes = sizes.bytes_of(description.inputs[i]);
    const ByteRange read(inputs[i].data, bytes);
    pointers_.push_back(const_cast<void*>(inputs[i].data));
    if (std::ranges::any_of(written, [&](const ByteRange& output) { return output.overlaps(read); }))
      pointers_.back() =
          std::memcpy(copies_.emplace_back(allocate_aligned(bytes)).get(), inputs[i].data, bytes);
  }
  pointers_.insert(pointers_.end(), outputs.begin(), outputs.end());
}

// By doubling, so that sizes which creep upwards cost few allocations. Pages that no call reaches take no
// memory.
void Instance::reserve(size_t bytes) {
  if (bytes <= workspace_bytes_) return;
  const size_t grown = std::max(bytes, 2 * std::exchange(workspace_bytes_, 0));
  workspace_.reset();
  workspace_ = allocate_aligned(grown);
  workspace_bytes_ = grown;
}

void Instance::run_on_cpu(const Module& module, const CallSizes& sizes, const autotune_threads* lender) {
  reserve(at_workspace_bytes_of_call(&module.plan_, threads_->count, sizes.values.data()));
  at_cpu_instance instance{.plan = &module.plan_,
                           .packed = module.weights_.get(),
                           .workspace = workspace_.get(),
                           .threads = threads_.get()};
  const at_call call{sizes.given.data(), pointers_.data()};
  const bool needs_guests = lender != nullptr && threads_->count > 1 && module.is_parallel_;
  const autotune_status status =
      needs_guests ? run_with_guests(instance, call, *lender) : at_cpu_run(&instance, &call);
  if (status == AUTOTUNE_BAD_INPUT) throw AssertionFailed(printable(instance.refusal));
  if (status != AUTOTUNE_OK) throw InputError(at_status_text(status));
}

void Instance::run_on_gpu(const Module& module, const CallSizes& sizes) {
  PlanInstance::Sizes named;
  const std::vector<CallSize>& all = module.description().plan.sizing.sizes;
  for (size_t size = 0; size < all.size(); ++size) named[all[size].name] = sizes.values[size];
  const size_t inputs = module.description().inputs.size();
  const std::scoped_lock turn(module.gpu_turn_);
  module.on_gpu_.value().run({pointers_.data(), inputs}, std::span(pointers_).subspan(inputs), named);
}

}  // namespace autotune::api
