// Keeps a run's console output out of its log. `tune net.json > net.log` is a natural thing to type, and the
// shell's file is then the very one that the run logs to.
#pragma once

#include <string>

namespace autotune {

inline constexpr const char* kOutputNotKept =
    "another program, such as tee, also writes to this name; the log keeps the name, and that text is not "
    "kept";

// Call it before anything is printed. If standard error leads to the log, it is sent to the end of
// LOG.console; if standard output does, it is sent to standard error. Returns a name that still leads to the
// log, as /dev/stdout would not.
std::string keep_console_out_of(const std::string& log);

// Whether some process has the file open for writing alone, as a shell or tee has and a tuner has not.
bool is_open_for_output(const std::string& path);

}  // namespace autotune
