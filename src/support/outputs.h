// The one way in which a command writes files for its user.
//
// An output replaces only an earlier output of its own kind, which is known by its contents. Nothing takes
// its name until every file and the report have been written, so a command that fails leaves no trace.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"
#include "support/locked_file.h"

namespace autotune {

// A file that is in an output's way.
struct ExistingFile {
  std::string path;
  int64_t bytes = 0;
  std::string head;  // its first few thousand bytes
};

std::string read_head(const std::string& path);

struct FileKind {
  std::string noun;  // such as "page"
  // Whether autotune wrote the file as one of this kind. An edit is found apart from this, by its seal.
  std::function<bool(const ExistingFile&)> includes;
  // For contents that cannot say what they are. An extended attribute then does, where there are such.
  bool is_stamped = false;
  bool may_replace_input = false;
};

// Its calls throw InputError for a file that must be kept or a path that cannot be written, and
// EnvironmentError for a write that fails. A path may be "-" for standard output, or a pipe or a device.
class Outputs {
 public:
  // With `force` it replaces any file but one that another process is writing.
  explicit Outputs(bool force) : force_(force) {}
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs();

  // `noun` is what they are to the command, such as "log". "-" is standard input.
  void protect_inputs(const std::string& noun, const std::vector<std::string>& paths);
  bool is_input(const std::string& path) const { return input_at(path) != nullptr; }

  // It is made, with any folders above and within it, when its first file is added.
  void claim_folder(const std::string& path);
  // Keeps tuners off the file from now on. For a log, which may be read in the meantime.
  void lock(const std::string& path);
  // Refuses now, before any work, what `add` would.
  void claim(const std::string& path, const FileKind& kind) const;
  void add(const std::string& path, const FileKind& kind, std::string_view contents);
  // For an earlier output that would not go with the new ones.
  void remove(const std::string& path, const FileKind& kind);
  // Makes `commit` end by throwing this. For a part that cannot be made, where the rest is of use without it.
  void fail_after_commit(EnvironmentError error) { failure_ = std::move(error); }

  // Prints the report, on standard error if an output has taken standard output, and puts the files in place.
  void commit(std::string_view report);

 private:
  struct Input {
    std::string noun;
    std::optional<struct stat> status;
  };

  const Input* input_at(const std::string& path) const;
  void require_replaceable(const std::string& path, const struct stat& status, const FileKind& kind) const;
  void make_folders_above(const std::string& path);

  bool force_;
  std::vector<Input> inputs_;
  std::optional<std::string> folder_;
  std::map<std::string, LockedFile> locks_;  // by real path
  std::vector<TransientPath> new_folders_;
  std::map<std::string, StagedFile> files_;     // by real path
  std::map<std::string, std::string> streams_;  // contents, by path
  std::vector<std::string> removed_;
  std::optional<EnvironmentError> failure_;
};

}  // namespace autotune
