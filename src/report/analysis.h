// What `analyze` says: the error codes in all and for each task, and a verdict.
#pragma once

#include <string>
#include <vector>

#include "report/logs.h"
#include "report/tally.h"
#include "report/verdict.h"

namespace autotune {

struct Analysis {
  Logs logs;
  Tally tally;
  Verdict verdict;
};

// `visit` sees each trial too.
Analysis analyze(const std::vector<std::string>& paths,
                 const std::function<void(const TrialRecord&)>& visit = {});

Json to_json(const Analysis& analysis);
std::string to_text(const Analysis& analysis);

}  // namespace autotune
