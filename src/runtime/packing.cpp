#include "runtime/packing.h"

#include <cstring>

#include "runtime/memory.h"
#include "runtime/plan_tables.h"
#include "support/error.h"

namespace autotune {
namespace {

std::string_view bytes_of(const Plan& plan, const ConstantBytes& constants, int32_t buffer) {
  const auto found = constants.find(buffer);
  if (found == constants.end() || std::ssize(found->second) != plan.buffers[buffer].bytes)
    throw InputError("the bytes of the constant " + plan.buffers[buffer].name + " are missing");
  return found->second;
}

}  // namespace

void pack_weights(const BufferLayout& layout, const ConstantBytes& constants,
                  const std::vector<Launch>& setup, const std::string& isa, void* packed,
                  const autotune_threads* threads) {
  const Plan& plan = layout.plan();
  std::memset(packed, 0, layout.packed_bytes());  // the gaps too, as a library has the checksum of them all
  for (const auto& [buffer, place] : layout.places()) {
    if (place.region == AT_PACKED && plan.buffers[buffer].contents == Contents::kUploaded)
      bytes_of(plan, constants, buffer).copy(static_cast<char*>(packed) + place.place, place.bytes);
  }
  if (setup.empty()) return;

  // The setup is one call of a plan of its own, from the constants to their packed forms.
  BufferLayout setup_layout(plan);
  std::vector<void*> pointers;
  for (const Launch& launch : setup) {
    for (const int32_t buffer : launch.arguments) {
      const std::optional<size_t> place = layout.packed_at(buffer);
      if (!place && plan.buffers[buffer].contents != Contents::kUploaded) continue;
      setup_layout.give_to_caller(buffer, pointers.size(), place ? AT_OUTPUT : AT_INPUT);
      pointers.push_back(place ? static_cast<char*>(packed) + *place
                               : const_cast<char*>(bytes_of(plan, constants, buffer).data()));
    }
  }
  setup_layout.put_rest_in_workspace(setup);
  CodeSection section(isa);
  const PlanTables tables(setup_layout, {}, setup, {}, section);
  const CodeMapping code(section.bytes());
  at_plan call = tables.plan();
  call.code = reinterpret_cast<const unsigned char*>(code.start());
  call.isa = isa.c_str();
  const Allocation workspace =
      allocate_aligned(at_workspace_bytes(&call, threads != nullptr ? threads->count : 1));
  const at_call arrays{.pointers = pointers.data()};
  const autotune_status status = at_run_on_cpu(&call, &arrays, nullptr, workspace.get(), threads);
  if (status != AUTOTUNE_OK)
    throw EnvironmentError(std::string("cannot pack the weights: ") + at_status_text(status));
}

}  // namespace autotune
