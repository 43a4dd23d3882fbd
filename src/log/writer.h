// Appends to a tuning log, of which it is the only writer.
//
// A run can die at any byte, and its measurements may have cost hours. So a record is one write, and
// opening trims an unfinished last line. Damage anywhere else is left in place for readers to report.
#pragma once

#include <cstdint>
#include <string>

#include "log/record.h"
#include "support/files.h"

namespace autotune {

class LogWriter {
 public:
  // Creates the file if need be, and holds its lock until destroyed: open first, then read the log.
  // Throws InputError, having changed nothing, if the file is in use or is not a log of ours.
  explicit LogWriter(std::string path);

  // Throws EnvironmentError if the disk is full or failing, and leaves no partial line.
  void append(const Record& record);
  // An appended record survives the death of this process; a synced one survives a power cut.
  void sync();

  const std::string& path() const { return path_; }
  // The size of the unfinished last line that opening removed.
  int64_t trimmed_bytes() const { return trimmed_bytes_; }

 private:
  void mend_last_line();
  void write_whole(std::string_view bytes);

  std::string path_;
  Descriptor file_;
  int64_t trimmed_bytes_ = 0;
};

// Keeps writers off a log that is about to be replaced, while the descriptor lives. Throws InputError
// if one has it. Empty if `path` is no regular file.
Descriptor lock_log(const std::string& path);

}  // namespace autotune
