// Whether a log's failures are the ordinary cost of searching, or a sign of something broken.
//
// It rests on which trials failed and in what order, not on their `blame`, which a log need not have.
// Where that cannot decide, it says so.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "report/tally.h"

namespace autotune {

struct Verdict {
  // The more worrying, the later.
  enum class Kind : uint8_t { kHealthy, kUnknown, kTask, kStuck, kEnvironment };

  Kind kind = Kind::kUnknown;
  std::string message;
  std::optional<Place> since;  // for kStuck: the first of the failures
};

std::string_view name_of(Verdict::Kind kind);

// Each target is judged by itself, and the most worrying verdict is given.
Verdict judge(const Tally& tally);

}  // namespace autotune
