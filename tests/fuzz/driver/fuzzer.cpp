// libFuzzer's entry, for the reader that $READER names. Start it with scripts/fuzz.
#include <cstdint>
#include <cstdlib>

#include "fuzz/readers.h"
#include "support/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("READER");
  static const autotune::Reader read = autotune::readers().at(name != nullptr ? name : "workload");
  try {
    read({reinterpret_cast<const char*>(data), size});
  } catch (const autotune::Error&) {
    return 0;
  }
  return 0;
}
