// The files that a compiler read for a user's kernel, as a log keeps them: by path and by a hash of the
// contents.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "log/record.h"
#include "task/user_kernel.h"

namespace autotune {

std::string path_on_disk(const UserKernel& kernel, const std::string& logged);

// It reads a file again only if its size or its times have changed.
class ReadFiles {
 public:
  // From absolute paths. Those in the user's own tree become relative, so that a project can move.
  FileHashes hashes_of(const UserKernel& kernel, const std::vector<std::string>& paths);

  // The first that is gone or has other contents.
  std::optional<std::string> first_changed(const UserKernel& kernel, const FileHashes& files);

 private:
  struct Known {
    std::string stamp;
    std::string hash;
  };

  // Empty if it is no regular file, or cannot be read.
  std::string hash_of(const std::string& path);

  std::map<std::string, Known> known_;
};

// Less the system's, which differ on each machine that reads the log.
FileHashes users_own(const UserKernel& kernel, FileHashes files);

std::optional<std::string> first_written_since(const UserKernel& kernel, const FileHashes& files,
                                               Seconds unix_time);

// Of the sources that a task holds itself.
bool is_still_on_disk(const UserKernel& kernel, const SourceFile& file);
// The paths of those that are on the disk, and differ there from the task's copy.
std::vector<std::string> edited_sources(const UserKernel& kernel);

}  // namespace autotune
