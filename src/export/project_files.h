// The user's files that a kernel's options lead to and the log does not hold: headers in angle brackets,
// further sources and libraries. They are copied, so that the emitted folder needs nothing else.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "export/tuned_kernel.h"

namespace autotune::exported {

// The project may have moved since it was tuned. This gives the kernel the folders that have most of the
// files which it read: those of the log, of `todays_source` if that is not empty, or in the working
// directory.
UserKernel where_its_files_are(UserKernel kernel, const FileHashes& reads,
                               const std::filesystem::path& todays_source);

// Files that the options name by an absolute path elsewhere are taken to be installed, and are left there.
class ProjectFiles {
 public:
  // Throws InputError if one has changed since the trials.
  explicit ProjectFiles(const TunedKernel& tuned);

  // By their paths in the emitted folder. These name their contents, so winners share them.
  std::map<std::string, std::string> copies() const;
  const std::vector<std::string>& missing() const { return missing_; }

  // The paths of those copies that a module may need as it is loaded.
  std::vector<std::string> shared_libraries() const;
  // Of all the user's shared libraries, copied or not, by the names that the loader may know them by.
  const FileHashes& library_hashes() const { return library_hashes_; }

  struct Reference {
    std::string flag;  // what precedes the path in its word
    std::string path;  // in the emitted folder
    bool is_shared_library = false;
  };
  // Nothing unless this word of a command ends in a path that was copied, in whole or in part.
  std::optional<Reference> copy_named_by(const std::string& word) const;

 private:
  void add_sonames();
  std::optional<size_t> start_of_path(const std::string& word) const;
  std::string place_of(const std::filesystem::path& original) const;

  std::vector<std::string> origins_;  // where relative paths start
  std::filesystem::path base_;        // holds all that they lead to
  std::map<std::filesystem::path, std::string> contents_;
  std::vector<std::string> missing_;
  FileHashes library_hashes_;
  uint64_t hash_ = 0;
};

}  // namespace autotune::exported
