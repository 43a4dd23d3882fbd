#include <doctest/doctest.h>

#include <filesystem>

#include "fuzz/readers.h"
#include "support/error.h"
#include "support/files.h"

namespace autotune {
namespace {

bool is_accepted(Reader read, const std::string& bytes) {
  try {
    read(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

TEST_CASE("each kept input is accepted or refused, as its name says") {
  for (const auto& [name, read] : readers()) {
    for (const auto& file :
         std::filesystem::directory_iterator(AUTOTUNE_SOURCE_DIR "/tests/fuzz/inputs/" + name)) {
      INFO(file.path().string());
      CHECK(is_accepted(read, read_file(file.path())) ==
            file.path().filename().string().starts_with("good-"));
    }
  }
}

}  // namespace
}  // namespace autotune
