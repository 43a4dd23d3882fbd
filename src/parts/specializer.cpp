#include "parts/specializer.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <mutex>

#include "model/coverage.h"
#include "model/lowering.h"
#include "model/partition.h"
#include "onnx/import.h"
#include "onnx/open_sizes.h"
#include "plan/wire.h"
#include "support/text.h"

namespace autotune::parts {
namespace {

// How far a range reaches past the largest size met. Memory follows each call's own sizes, so a wide one
// costs nothing, but the product of several may pass a limit on tensors.
constexpr std::array<int64_t, 3> kHeadrooms = {64, 8, 1};
// A piece whose calls keep needing new code is better off with the host.
constexpr int kMostCompilations = 16;

// Whatever the work throws, our own faults too, the host can still run the piece.
auto blaming(bool is_first_look, const auto& work) {
  try {
    return work();
  } catch (const CannotSpecialize&) {
    throw;
  } catch (const model::CannotCompile& error) {
    const std::string reason = joined(error.reasons, "; ");
    Reasons blamed;
    for (const auto& [node, op] : error.nodes) blamed[node] = reason;
    throw CannotSpecialize(reason, std::move(blamed), is_first_look);
  } catch (const graph::NodeError& error) {
    throw CannotSpecialize(printable(error.what()), {{error.node, error.what()}}, is_first_look);
  } catch (const std::exception& error) {
    throw CannotSpecialize(printable(error.what()), {}, is_first_look);
  }
}

// The importer may have tied sizes to each other, or have asked things of them.
bool takes(const graph::Graph& graph, const SizePattern& pattern, const Sample& sample) {
  const Ints values = pattern.sizes_in(sample).value();
  const SizeValues sizes = named_sizes(values);
  const auto stand_ins = std::span(graph.inputs).last(values.size());
  const auto has_value = [&](graph::ValueId input, int64_t value) {
    return graph[input].shape.value().front().at(sizes) == value;
  };
  return std::ranges::equal(stand_ins, values, has_value) &&
         std::ranges::all_of(graph.rules,
                             [&](const graph::SizeRule& rule) { return holds_at(rule.holds, sizes); });
}

size_t tasks_in(const graph::Graph& graph) { return partition(graph, Layout::kChannelsLast).groups.size(); }

}  // namespace

std::optional<Variant::Binding> Variant::bind(const Sample& sample, const DecidingInputs& deciding,
                                              std::span<const ArrayView> inputs) const {
  std::optional<Ints> sizes = pattern.sizes_in(sample);
  if (!sizes) return std::nullopt;
  Binding binding{std::move(*sizes)};
  binding.inputs.reserve(inputs.size() + binding.sizes.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!deciding[i]) binding.inputs.push_back(inputs[i]);
  }
  for (const int64_t& size : binding.sizes) binding.inputs.push_back({nullptr, {&size, 1}});
  try {
    binding.call_sizes = module->sizes_of(binding.inputs);
  } catch (const api::SizesRefused&) {
    return std::nullopt;
  }
  return binding;
}

std::string Specializer::subject_of(const SizePattern& pattern) {
  if (digest_.empty()) digest_ = api::digest_of(piece_.model, piece_.constants);
  return digest_ + wire::encode(pattern);
}

std::string Specializer::subject_of_history(const Sample& sample) {
  return subject_of({sample.form}) + "history";
}

Variant Specializer::variant_for(const Sample& sample, std::span<const ArrayView> inputs, const Kin& kin) {
  const SizePattern fixed = SizePattern::only(sample);
  std::optional<Variant> variant = blaming(false, [&] {
    std::optional<Variant> found = kin.empty() ? loaded(fixed, {sample}) : std::nullopt;
    return found ? found : from_history(sample, inputs, kin);
  });
  if (variant) return std::move(*variant);

  const graph::Graph graph = blaming(true, [&] { return graph_for(piece_, deciding_, fixed); });
  if (++compilations_ > kMostCompilations)
    throw CannotSpecialize("its calls keep needing new code", {}, false);
  for (const Variant* each : kin) {
    if (!variant) variant = blaming(false, [&] { return widened(*each, sample, tasks_in(graph)); });
  }
  if (!kin.empty() && !variant) variant = blaming(false, [&] { return loaded(fixed, {sample}); });
  if (variant) return std::move(*variant);
  model::Model model = blaming(true, [&] { return model::lower_graph(graph, Layout::kChannelsLast); });
  return blaming(false, [&] { return compiled(fixed, std::move(model), {sample}); });
}

bool Specializer::reserve(const Sample& sample) {
  std::optional<api::Cache::Entry> entry = host_.compiler().entry_of(subject_of(SizePattern::only(sample)));
  if (!entry || !entry->is_intact()) return false;
  reserved_.emplace(sample, std::move(*entry));
  return true;
}

Variant Specializer::load_reserved() {
  // The host's weights have left holes in the heap that are too small for ours. A process that opens further
  // sessions fills them again, and would only pay for the page faults.
  static std::once_flag has_trimmed;
  std::call_once(has_trimmed, malloc_trim, 0);
  const auto& [sample, entry] = reserved_.value();
  Variant variant{SizePattern::only(sample), host_.compiler().load(entry), {sample}};
  if (variant.module == nullptr)
    throw EnvironmentError("the cache was damaged after the session had opened", "open the session again");
  reserved_.reset();
  announce("loaded from the cache", variant);
  return variant;
}

std::optional<Variant> Specializer::loaded(const SizePattern& pattern, std::vector<Sample> samples) {
  Variant variant{pattern, host_.compiler().cached(subject_of(pattern)), std::move(samples)};
  if (variant.module == nullptr) return std::nullopt;
  announce("loaded from the cache", variant);
  return variant;
}

// The ranges that an earlier session came to. Without them, a start with a new size would compile twice.
std::optional<Variant> Specializer::from_history(const Sample& sample, std::span<const ArrayView> inputs,
                                                 const Kin& kin) {
  const std::optional<std::string> bytes = host_.compiler().recall(subject_of_history(sample));
  if (!bytes) return std::nullopt;
  const auto pattern = wire::decode<SizePattern>(*bytes);
  const auto is_admitted = [&](const Sample& each) { return pattern.sizes_in(each).has_value(); };
  if (!is_admitted(sample)) return std::nullopt;
  std::vector<Sample> samples;
  for (const Variant* each : kin) {
    if (wire::encode(each->pattern) == *bytes) return std::nullopt;
    if (std::ranges::all_of(each->samples, is_admitted)) samples = each->samples;
  }
  samples.push_back(sample);
  std::optional<Variant> variant = loaded(pattern, std::move(samples));
  return variant && variant->bind(sample, deciding_, inputs) ? variant : std::nullopt;
}

// Nothing if no one code serves all the calls, as when an extent of 1 is broadcast in only some of them.
std::optional<Variant> Specializer::widened(const Variant& kin, const Sample& sample, size_t fixed_tasks) {
  std::vector<Sample> samples = kin.samples;
  samples.push_back(sample);
  for (const int64_t headroom : kHeadrooms) {
    const std::optional<SizePattern> pattern = kin.pattern.widened(sample, headroom);
    if (!pattern) return std::nullopt;
    const bool is_last_try = headroom == kHeadrooms.back();
    try {
      const graph::Graph graph = graph_for(piece_, deciding_, *pattern);
      if (!std::ranges::all_of(samples, [&](const Sample& each) { return takes(graph, *pattern, each); }))
        return std::nullopt;
      // A task that is past a limit would run as slow glue.
      if (!is_last_try && tasks_in(graph) < fixed_tasks) continue;
      Variant variant = compiled(*pattern, model::lower_graph(graph, Layout::kChannelsLast), samples);
      host_.compiler().remember(subject_of_history(sample), wire::encode(*pattern));
      return variant;
    } catch (const InputError&) {
      if (is_last_try) throw;
    }
  }
  return std::nullopt;
}

Variant Specializer::compiled(const SizePattern& pattern, model::Model model, std::vector<Sample> samples) {
  Ints largest;
  for (const SizePattern::Size& size : pattern.sizes) largest.push_back(size.largest_met);
  Variant variant{pattern,
                  host_.compiler().compile(subject_of(pattern), std::move(model), named_sizes(largest)),
                  std::move(samples)};
  announce("compiled", variant);
  return variant;
}

void Specializer::announce(std::string_view deed, const Variant& variant) {
  const api::ModuleDescription& module = variant.module->description();
  std::vector<std::string> ranges;
  for (const SizePattern::Size& size : variant.pattern.sizes)
    ranges.push_back(fmt::format("{}..{}", size.least, size.most));
  host_.explain(fmt::format("{} {}, for {}; {} of {} tuned", deed, piece_.title(),
                            ranges.empty() ? "fixed sizes" : "sizes of " + joined(ranges, ", "), module.tuned,
                            counted(module.tasks, "task")));
  host_.note_loaded(module);
}

}  // namespace autotune::parts
