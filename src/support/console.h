// All that a command says to its user. Whatever a file or a name put into the text, it cannot drive a
// terminal.
#pragma once

#include <unistd.h>

#include <string_view>

namespace autotune {

// Call it first. A closed pipe or a file size limit then fails a write instead of killing the process, and no
// file that is opened later takes the place of a closed standard stream.
void prepare_standard_streams();

// Throws EnvironmentError if it cannot be written.
void print_result(std::string_view text, int stream = STDOUT_FILENO);
// The same for data, which goes out as it is.
void write_to_stream(std::string_view bytes, int stream);

// On standard error. A note that cannot be shown is no reason to stop.
void print_note(std::string_view text);

}  // namespace autotune
