// One T4 result, or one entry of Kernel Tuner's cache, as a trial.
//
// A trial's time is the one that its tool reports and ranks by, so that both name the same winner.
#pragma once

#include <optional>
#include <string>

#include "log/record.h"

namespace autotune::results {

// What a file says of all its entries.
struct Header {
  Json members = Json::object();  // the document's, but for the entries
  // For entries that name no task.
  std::string name;
  std::string key;
};

// These throw InputError.
TrialRecord from_t4(const Json& result, const Header& header);
TrialRecord from_cache(const Json& entry, const Header& header);

// T4 has no finals, so `analyze --t4` marks the winner's result with the time that it won by. This is the
// final that says the same; nothing for any other result.
std::optional<FinalRecord> final_in_t4(const Json& result, const TrialRecord& trial);

}  // namespace autotune::results
