#include "export/weights.h"

#include <map>

#include "compile/loading.h"
#include "compile/planner.h"
#include "runtime/packing.h"
#include "support/interrupt.h"
#include "target/chip.h"

namespace autotune::exported {
namespace {

std::vector<Launch> setup_for(const model::Executable& executable, const Target& target, const Target& here) {
  std::vector<Launch> setup = executable.plan.setup;
  if (here.isa == target.isa && runs_code_for(here, target)) return setup;
  std::map<const Kernel*, Launch> recompiled;
  for (size_t i = 0; i < setup.size(); ++i) {
    throw_if_interrupted();
    const auto& [program, kernel] = executable.setup_sources[i];
    if (!recompiled.contains(kernel)) recompiled[kernel] = compile_kernel(*program, *kernel, here).launch;
    const Launch& runnable = recompiled[kernel];
    setup[i].image = runnable.image;
    setup[i].entry_offset = runnable.entry_offset;
    setup[i].scratch_bytes = runnable.scratch_bytes;
  }
  return setup;
}

}  // namespace

std::string packed_weights(const model::Model& model, const model::Executable& executable,
                           const BufferLayout& layout, const Target& target) {
  Target here = target;
  here.isa = best_isa();
  here.features = cpu_features();
  std::string packed(layout.packed_bytes(), '\0');
  pack_weights(layout, constant_bytes_of(model, executable),
               target.kind == TargetKind::kCpu ? setup_for(executable, target, here) : std::vector<Launch>(),
               std::string(name_of(here.isa)), packed.data());
  return packed;
}

}  // namespace autotune::exported
