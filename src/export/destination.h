// The folder that `build` or `best --emit` fills.
#pragma once

#include <string>
#include <string_view>

#include "export/file_kinds.h"
#include "support/outputs.h"
#include "support/seal.h"

namespace autotune::exported {

struct Destination {
  Outputs& outputs;
  std::string folder;
  std::string compiler;

  std::string path_of(const std::string& file) const {
    return folder + (folder.ends_with('/') ? "" : "/") + file;
  }
  void claim(const std::string& file, const FileKind& kind) const { outputs.claim(path_of(file), kind); }
  void add(const std::string& file, const FileKind& kind, std::string_view contents) const {
    outputs.add(path_of(file), kind, contents);
  }
  // The text has kBlankSeal in its opening comment.
  void add_source(const std::string& file, std::string text) const {
    add(file, kSourceFile, sealed(std::move(text)));
  }
};

}  // namespace autotune::exported
