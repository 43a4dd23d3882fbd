// What `analyze --html` writes: one page that needs no other file, no network and no script.
//
// Every list on it has a limit, so its size does not grow with the log.
#pragma once

#include <string>

#include "report/analysis.h"
#include "report/page_history.h"
#include "support/outputs.h"

namespace autotune {

// `history` has seen the same trials as `analysis`.
std::string to_html(const Analysis& analysis, const History& history);

extern const FileKind kPageFile;

}  // namespace autotune
