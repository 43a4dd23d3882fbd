#include "task/kernel_notes.h"

#include <fmt/core.h>

#include <algorithm>

#include "space/named_config.h"
#include "support/syntax.h"
#include "support/text.h"
#include "task/kernel_fields.h"
#include "task/kernel_instance.h"
#include "task/knobs.h"
#include "task/size_macros.h"
#include "task/source_names.h"

namespace autotune {
namespace {

using Notes = std::vector<std::string>;

constexpr size_t kMostSuggestions = 8;  // each takes a search of all words

// The words of all that is not the source: options, entries, formulas, and the knobs' own values.
std::set<std::string> words_of_task(const UserKernel& kernel, const Json& spelling) {
  std::set<std::string> words;
  const auto add = [&](std::string_view text) {
    for (const std::string_view word : words_in(text)) words.emplace(word);
  };
  const auto add_formulas = [&](const std::vector<Formula>& formulas) {
    for (const Formula& formula : formulas) add(formula.text());
  };
  for (const std::string& option : kernel.options) {
    add(option);
    if (option.starts_with("-D")) add(option.substr(2));
  }
  for (const Json& constraint : listed(spelling.find("constraints"))) add(constraint.as_string());
  for (const KernelLaunch& launch : kernel.launches) {
    add(launch.entry);
    add_formulas(launch.grid);
    add_formulas(launch.block);
    if (launch.shared_bytes) add(launch.shared_bytes->text());
  }
  for (const KernelArgument& argument : kernel.arguments) {
    add_formulas(argument.shape_formulas);
    if (argument.value) add(argument.value->text());
  }
  for (const Knob& knob : kernel.space->knobs()) {
    for (const Json& value : knob.values) {
      if (value.is_string()) add(value.as_string());
      for (size_t part = 0; value.is_array() && part < value.as_array().size(); ++part) {
        if (value.as_array()[part].is_string()) add(value.as_array()[part].as_string());
      }
    }
  }
  return words;
}

// Whether ## could make the name from a word of the source and something else.
bool may_be_pasted(std::string_view name, const SourceNames& source) {
  for (size_t cut = 1; source.pastes && cut < std::min<size_t>(name.size(), 256); ++cut) {
    const std::string_view head = name.substr(0, cut);
    const std::string_view tail = name.substr(cut);
    if (source.words.contains(head) &&
        (source.words.contains(tail) || head.ends_with('_') || !is_identifier(tail)))
      return true;
    if (source.words.contains(tail) && tail.starts_with('_')) return true;
  }
  return false;
}

std::optional<std::string> nearest_word(const std::string& name, const SourceNames& source) {
  constexpr size_t kMostCandidates = 5000;
  std::vector<std::string> candidates;
  for (const std::string_view word : source.words) {
    const bool is_of_like_length = word.size() < 40 && std::abs(std::ssize(word) - std::ssize(name)) <= 5;
    if (is_of_like_length && !source.given.contains(word) && candidates.size() < kMostCandidates)
      candidates.emplace_back(word);
  }
  std::ranges::sort(candidates);
  // One letter is near every other.
  const std::optional<std::string> nearest = nearest_spelling(name, candidates);
  return nearest && (name.size() > 2 || lower_case(*nearest) == lower_case(name)) ? nearest : std::nullopt;
}

void note_unused_knobs(const UserKernel& kernel, const SourceNames& source, const Json& spelling,
                       Notes& notes) {
  if (source.includes_others) return;
  const std::set<std::string> others = words_of_task(kernel, spelling);
  // The standard headers heed the names that are reserved for them.
  const auto is_used = [&](const std::string& name) {
    return source.words.contains(name) || others.contains(name) || may_be_pasted(name, source) ||
           name.starts_with('_') || name == "NDEBUG";
  };
  const KnobVariables& variables = kernel.space->variables();
  std::vector<bool> used(kernel.space->knobs().size());
  for (size_t v = 0; v < variables.names().size(); ++v) {
    if (is_used(variables.names()[v])) used[variables.knob_of(v)] = true;
  }
  for (size_t k = 0; k < used.size(); ++k) {
    if (used[k]) continue;
    const std::string& name = kernel.space->knobs()[k].name;
    const std::optional<std::string> meant =
        notes.size() < kMostSuggestions ? nearest_word(name, source) : std::nullopt;
    notes.push_back(
        fmt::format("the knob {} has no effect: it is in no source file, option, launch size or argument{}",
                    name, meant ? fmt::format("; did you mean {}?", *meant) : ""));
  }
}

void note_redefinitions(const UserKernel& kernel, const SourceNames& source, Notes& notes) {
  const bool expects_kernel_tuner =
      source.tested.contains("kernel_tuner") && !source.given.contains("kernel_tuner");
  const auto cure = [&](const std::string& name) {
    return expects_kernel_tuner
               ? std::string("add -Dkernel_tuner=1 to the options, as the source tests for that macro")
               : fmt::format("put that line under #ifndef {}", name);
  };
  for (const auto& [name, text] : knob_macros(kernel, kernel.space->default_point())) {
    const char* kind = kernel.size.find(name) != nullptr ? "size" : "knob";
    if (const auto early = source.early.find(name); early != source.early.end()) {
      notes.push_back(printable(fmt::format(
          "the {} {} is not yet defined at {}, which -include puts first; use #include in the source instead",
          kind, name, early->second)));
      continue;
    }
    const auto found = source.definitions.find(name);
    if (found == source.definitions.end() || !found->second.is_certain) continue;
    notes.push_back(printable(
        fmt::format("the {} {} is redefined by the source at {}, so its value does not reach the code; {}",
                    kind, name, found->second.place, cure(name))));
  }
  for (const LaunchMacro macro : kLaunchMacros) {
    const std::string name = macro.name();
    const auto found = source.definitions.find(name);
    if (runs_on_cpu(kernel.language) || found == source.definitions.end() || !found->second.is_certain ||
        source.given.contains(name) || !(source.tested.contains(name) || expects_kernel_tuner))
      continue;
    notes.push_back(
        printable(fmt::format("{} keeps the default that it has at {}, whatever the launch; with "
                              "-Dkernel_tuner=1 among the options it follows the launch",
                              name, found->second.place)));
  }
}

void note_moved_default(const UserKernel& kernel, const Json& spelling, Notes& notes) {
  const Json* given = spelling.find("default");
  if (given == nullptr) return;
  const Config used = default_config_of(kernel);
  if (std::ranges::all_of(given->as_object(),
                          [&](const auto& knob) { return used.at(knob.first) == knob.second; }))
    return;
  notes.push_back(printable("the default does not suit this size, so it starts from " + config_text(used)));
}

void note_carets(const Json& spelling, Notes& notes) {
  Json::Array texts = listed(spelling.find("constraints"));
  if (const Json* knobs = spelling.find("knobs")) {
    for (const auto& knob : knobs->as_object()) texts.push_back(knob.second);
  }
  for (const Json& text : texts) {
    if (!text.is_string() || !has_caret_as_power(text.as_string())) continue;
    notes.push_back(printable(
        fmt::format("in \"{}\", ^ is taken as a power; write ** for that, or xor(a, b) for Python's meaning",
                    text.as_string())));
  }
}

}  // namespace

std::vector<std::string> notes_on(const UserKernel& kernel, const Json& spelling) {
  const SourceNames source = scan_names(kernel);
  Notes notes;
  note_unused_knobs(kernel, source, spelling, notes);
  note_redefinitions(kernel, source, notes);
  note_sizes(kernel, source, notes);
  note_moved_default(kernel, spelling, notes);
  note_carets(spelling, notes);
  return notes;
}

}  // namespace autotune
