#include "export/weights.h"

#include <map>

#include "compile/planner.h"
#include "runtime/thread_pool.h"
#include "support/interrupt.h"
#include "target/chip.h"
#include "worker/mapping.h"

namespace autotune::exported {

std::string packed_weights(const model::Model& model, const model::Executable& executable, const Homes& homes,
                           const Target& target) {
  const Plan& plan = executable.plan;
  std::string packed(homes.packed_bytes(), '\0');
  std::vector<void*> addresses(plan.buffers.size());
  for (size_t array = 0; array < model.arrays.size(); ++array) {
    const auto& data = model.arrays[array].data;
    const std::optional<int32_t> buffer = executable.buffer_of[array];
    if (!data || !buffer) continue;
    addresses[*buffer] = const_cast<char*>(data->data());
    if (const auto place = homes.packed_at(*buffer)) data->copy(&packed[*place], data->size());
  }
  if (target.kind != TargetKind::kCpu) return packed;

  Target here = target;
  here.isa = best_isa();
  std::map<const Kernel*, Launch> recompiled;
  std::map<int32_t, std::string> on_the_way;
  for (size_t i = 0; i < plan.setup.size(); ++i) {
    throw_if_interrupted();
    const Launch& launch = plan.setup[i];
    const auto& [program, kernel] = executable.setup_sources[i];
    if (here.isa != target.isa && !recompiled.contains(kernel))
      recompiled[kernel] = compile_kernel(*program, *kernel, here).launch;
    const Launch& runnable = here.isa == target.isa ? launch : recompiled[kernel];
    for (const int32_t buffer : launch.written) {
      const auto place = homes.packed_at(buffer);
      addresses[buffer] =
          place ? &packed[*place]
                : on_the_way.try_emplace(buffer, plan.buffers[buffer].bytes, '\0').first->second.data();
    }
    std::vector<void*> arguments;
    for (const int32_t buffer : launch.arguments) arguments.push_back(addresses[buffer]);
    const CodeMapping code(runnable.image);
    const GuardedBuffer scratch(runnable.scratch_bytes);
    reinterpret_cast<KernelEntry>(code.start() + runnable.entry_offset)(arguments.data(), 0, launch.items,
                                                                        scratch.data());
  }
  return packed;
}

}  // namespace autotune::exported
