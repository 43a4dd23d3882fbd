#include "support/dtype.h"

#include <iterator>

namespace autotune {
namespace {

struct Traits {
  std::string_view name;
  int bytes;
};

constexpr Traits kTraits[] = {{"float32", 4}};  // in the order of DType

}  // namespace

int size_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)].bytes; }
std::string_view name_of(DType dtype) { return kTraits[static_cast<size_t>(dtype)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kTraits); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace autotune
