// A scratch folder that a test leaves nothing of.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/error.h"

namespace autotune {

class TempDir {
 public:
  TempDir() : path_(std::filesystem::temp_directory_path() / "autotune-test-XXXXXX") {
    expect(mkdtemp(path_.data()) != nullptr, "cannot make a temporary folder");
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string file(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace autotune
