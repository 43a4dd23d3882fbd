#include "runtime/plan_tables.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace autotune {

// AArch64's code finds its constants by the page.
CodeSection::CodeSection(std::string_view isa) : alignment_(isa == "neon" ? kPageBytes : 64) {}

size_t CodeSection::add(const Launch& launch) { return add(launch.image) + launch.entry_offset; }

size_t CodeSection::add(const std::string& image) {
  const auto [known, is_new] = offsets_.try_emplace(image, bytes_.size());
  if (is_new) {
    bytes_ += image + '\0';  // which ends OpenCL's source and PTX
    bytes_.resize(round_up(std::ssize(bytes_), alignment_));
  }
  return known->second;
}

PlanTables::PlanTables(const BufferLayout& layout, const std::vector<Launch>& setup,
                       const std::vector<Launch>& call, std::span<const BufferAssertion> assertions,
                       CodeSection& code)
    : totals_{.setup_count = static_cast<int>(setup.size()),
              .varying_count = layout.varying_count(),
              .varying_bytes = static_cast<size_t>(layout.varying_bytes()),
              .packed_bytes = static_cast<size_t>(layout.packed_bytes()),
              .workspace_bytes = static_cast<size_t>(layout.workspace_bytes()),
              .scratch_bytes = static_cast<size_t>(scratch_bytes_of(call))} {
  std::map<int32_t, int> positions;
  for (const auto& [buffer, place] : layout.places()) {
    positions[buffer] = static_cast<int>(buffers_.size());
    buffers_.push_back(place);
  }
  for (const std::vector<Launch>* list : {&setup, &call}) {
    for (const Launch& launch : *list) {
      const bool is_for_cpu = launch.entry.empty();
      launches_.push_back({.code = code.add(launch),
                           .entry = launch.entry.c_str(),
                           .items = is_for_cpu ? launch.items : launch.grid.x,
                           .threads = launch.block.x,
                           .first_argument = static_cast<int>(arguments_.size()),
                           .argument_count = static_cast<int>(launch.arguments.size()),
                           .shared_bytes = static_cast<size_t>(launch.shared_bytes),
                           .actual_items = launch.actual_items.value_or(AT_FIXED)});
      for (const int32_t buffer : launch.arguments) arguments_.push_back(positions.at(buffer));
      for (const std::string& feature : launch.features) {
        if (std::ranges::count(features_, feature) == 0) features_.push_back(feature.c_str());
      }
    }
  }
  for (const auto& [buffer, message] : assertions) {
    const auto sets_it = [flag = buffer](const Launch& launch) {
      return std::ranges::count(launch.arguments, flag) > 0;
    };
    const auto first = std::ssize(setup) + (std::ranges::find_if(call, sets_it) - call.begin());
    assertions_.push_back({positions.at(buffer), message.c_str(), static_cast<int>(first)});
  }
  if (&call == &layout.plan().call) add_sizing(layout.plan().sizing);
}

void PlanTables::add_sizing(const Sizing& sizing) {
  static_assert(static_cast<int>(FormulaOp::kSelect) == AT_SELECT);
  for (const CallSize& size : sizing.sizes) {
    const at_size_kind kind = !size.input                  ? AT_GIVEN
                              : size.dtype == DType::kBool ? AT_BOOL
                              : is_float(size.dtype)       ? AT_FLOAT
                              : is_unsigned(size.dtype)    ? AT_UNSIGNED
                                                           : AT_SIGNED;
    sizes_.push_back({size.name.c_str(), size.least, size.most, size.origin.c_str(), kind,
                      size.input.value_or(0), size_of(size.dtype)});
  }
  for (const auto& [op, a, b, c] : sizing.formulas)
    formulas_.push_back({static_cast<at_operation>(op), a, b, c});
  for (const auto& [holds, message] : sizing.rules) rules_.push_back({holds, message.c_str()});
}

at_plan PlanTables::plan() const {
  at_plan plan = totals_;
  plan.buffers = buffers_.data();
  plan.buffer_count = static_cast<int>(buffers_.size());
  plan.arguments = arguments_.data();
  plan.argument_count = static_cast<int>(arguments_.size());
  plan.launches = launches_.data();
  plan.launch_count = static_cast<int>(launches_.size());
  plan.assertions = assertions_.data();
  plan.assertion_count = static_cast<int>(assertions_.size());
  plan.sizes = sizes_.data();
  plan.size_count = static_cast<int>(sizes_.size());
  plan.formulas = formulas_.data();
  plan.formula_count = static_cast<int>(formulas_.size());
  plan.rules = rules_.data();
  plan.rule_count = static_cast<int>(rules_.size());
  plan.features = features_.data();
  plan.feature_count = static_cast<int>(features_.size());
  return plan;
}

}  // namespace autotune
