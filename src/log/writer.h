// Appends to a tuning log, of which it is the only writer.
//
// A run can die at any byte, and its measurements may have cost hours. So a record is one write, and
// opening trims an unfinished last line. Damage anywhere else is left in place for readers to report.
// Editors and shells ignore the lock, so before each write it checks that the file is still the one that it
// left, and if not, writes the log again.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "log/record.h"
#include "support/locked_file.h"

namespace autotune {

struct LogOptions {
  bool replaces_other_file = false;              // one that is no log of ours
  std::function<void(const std::string&)> note;  // is told of whatever had to be mended
};

class LogWriter {
 public:
  // Creates the file if need be, and holds its lock until destroyed: open first, then read the log.
  // Throws InputError, having changed nothing, if the file is in use or is not a log of ours.
  explicit LogWriter(std::string path, LogOptions options = {});

  // Throws EnvironmentError if the disk is full or failing, and leaves no partial line.
  void append(const Record& record);
  // An appended record survives the death of this process; a synced one survives a power cut.
  void sync();

  // It changes if a file that is no log takes the name.
  const std::string& path() const { return path_; }

 private:
  void trim_unfinished_line();
  void end_last_line();
  void write_whole(std::string_view bytes);
  bool is_as_left() const;
  void restore();
  bool restore_at(const std::string& path, const std::string& old_contents);
  void note(const std::string& text) const;

  std::string path_;
  LogOptions options_;
  LockedFile file_;
  struct stat left_{};  // the file's status after our last write
  std::string head_;    // its first bytes
  std::string lines_;   // this run's, after those that it found unless they were too many to hold
};

}  // namespace autotune
