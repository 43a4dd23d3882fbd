#include "compile/layout_choices.h"

#include <algorithm>

#include "support/hash.h"

namespace autotune::model {
namespace {

constexpr const char* kLayoutField = "layout";

std::optional<ArrayLayout> layout_of(const Config& config) {
  const Json* name = config.is_object() ? config.find(kLayoutField) : nullptr;
  for (size_t i = 0; i < kArrayLayoutNames.size() && name != nullptr; ++i) {
    if (*name == Json(kArrayLayoutNames[i])) return static_cast<ArrayLayout>(i);
  }
  return std::nullopt;
}

}  // namespace

std::map<std::string, std::vector<ArrayId>> arrays_by_layout_key(const Model& model) {
  std::map<ArrayId, uint64_t> hashes;
  const uint64_t seed = hash_combine(hash_bytes(kLayoutField), kSpaceVersion);
  for (const Step& step : model.steps) {
    const uint64_t signature = signature_of(step);
    for (size_t id = 0; id < step.arrays.size(); ++id) {
      const ArrayId array = step.arrays[id];
      if (array == kNoArray || model.arrays[array].role != Role::kTemporary) continue;
      uint64_t& hash = hashes.try_emplace(array, seed).first->second;
      hash = hash_combine(hash_combine(hash, signature), id);
    }
  }
  std::map<std::string, std::vector<ArrayId>> arrays;
  for (const auto& [array, hash] : hashes) arrays[to_hex(hash)].push_back(array);
  return arrays;
}

Config to_config(ArrayLayout layout) {
  return Json::object({{kLayoutField, kArrayLayoutNames[static_cast<size_t>(layout)]}});
}

std::vector<size_t> lay_out(Model& model, const Tuning& tuning) {
  std::map<ArrayId, ArrayLayout> chosen;
  // The keys take a hash of every step.
  if (std::ranges::any_of(tuning.in_place,
                          [](const auto& choice) { return layout_of(choice.second).has_value(); })) {
    for (const auto& [key, arrays] : arrays_by_layout_key(model)) {
      const auto choice = tuning.in_place.find(key);
      const std::optional<ArrayLayout> layout =
          choice != tuning.in_place.end() ? layout_of(choice->second) : std::nullopt;
      for (size_t i = 0; i < arrays.size() && layout; ++i) chosen[arrays[i]] = *layout;
    }
  }
  LayoutEditor editor(model);
  for (const auto& [array, layout] : chosen) editor.change(array, layout);
  return std::move(editor).finish();
}

}  // namespace autotune::model
