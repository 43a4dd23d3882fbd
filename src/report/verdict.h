// Whether a log's failures are the ordinary cost of searching, or a sign of something broken.
//
// It rests on which trials failed and in what order, so it also serves a log that has no `blame`. Blame
// counts in one place: a run that found its device dead stops too soon to leave a long streak. Where the
// records cannot decide, the verdict says so. A wrong answer is never an ordinary cost, and only the present
// version of a kernel is judged.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "report/tally.h"

namespace autotune {

struct Verdict {
  // The more worrying, the later.
  enum class Kind : uint8_t { kHealthy, kUnknown, kTask, kWrong, kDisputed, kStuck, kEnvironment };

  Kind kind = Kind::kUnknown;
  std::string message;           // with its evidence
  std::string next_step;         // empty if there is nothing to do
  std::optional<Place> example;  // a failure worth replaying
  std::optional<Place> since;    // for kStuck: the first of the failures
  std::vector<FailureRule> rules;
};

std::string_view name_of(Verdict::Kind kind);

// Each target is judged by itself, and the most worrying verdict is given, with the rules of them all.
Verdict judge(const Tally& tally);

// Our commands cannot look into a trial of TVM's, and its error codes mislead.
void advise_on_tvm(Verdict& verdict);
// Nor can they replay or resume T4 results or a cache.
void advise_on_results(Verdict& verdict);

}  // namespace autotune
