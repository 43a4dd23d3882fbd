#include "provider/settings.h"

#include <fmt/core.h>

#include <filesystem>

#include "support/text.h"
#include "target/host.h"

namespace autotune::provider {
namespace {

bool is_second_of(const std::string& value, const std::string& first, const std::string& second) {
  if (value != first && value != second)
    throw InputError(fmt::format("it is \"{}\", and must be {} or {}", printable(value), first, second));
  return value == second;
}

void set(Settings& settings, const std::string& key, const std::string& value) {
  if (key == "log") {
    for (std::string_view rest = value; !rest.empty();) {
      if (const std::string_view path = take_line(rest); !path.empty())
        settings.compiler.logs.emplace_back(path);
    }
  } else if (key == "threads") {
    const std::optional<uint16_t> threads = parse_number<uint16_t>(value);
    if (!threads) throw InputError(fmt::format("\"{}\" is no number of threads", printable(value)));
    settings.compiler.threads = *threads != 0 ? *threads : usable_threads();
  } else if (key == "math") {
    settings.compiler.math = value;
  } else if (key == "exact") {
    settings.compiler.exact = is_second_of(value, "0", "1");
  } else if (key == "cache") {
    settings.compiler.cache = value;
  } else if (key == "take") {
    settings.take = is_second_of(value, "paying", "all") ? parts::Take::kAll : parts::Take::kPaying;
  } else if (key == "bodies") {
    settings.takes_bodies = is_second_of(value, "0", "1");
  } else if (key == "explain") {
    settings.explains = is_second_of(value, "0", "1");
  } else if (key == "workload") {
    settings.workload = value.empty() ? "" : std::filesystem::absolute(value);
  } else {
    const std::vector<std::string> keys{"log",  "threads", "math",    "exact",   "cache",
                                        "take", "bodies",  "explain", "workload"};
    throw InputError("there is no such option", spelling_hint(key, keys, "options"));
  }
}

}  // namespace

Settings settings_in(const OrtSessionOptions* options) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &entries));
  const std::string prefix = "ep." + lower_case(kName) + ".";
  Settings settings;
  for (const auto& entry : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!entry.first.starts_with(prefix)) continue;
    const std::string key = entry.first.substr(prefix.size());
    within(fmt::format("the option \"{}\"", printable(key)), [&] { set(settings, key, entry.second); });
  }
  return settings;
}

}  // namespace autotune::provider
