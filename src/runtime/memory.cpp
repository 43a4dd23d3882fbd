#include "runtime/memory.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "runtime/c_runtime.h"
#include "support/error.h"
#include "support/units.h"

namespace autotune {
namespace {

[[noreturn]] void refuse(std::string_view verb, int64_t bytes) {
  const std::string cause = errno_text();
  throw EnvironmentError(
      fmt::format("cannot {} {}: {}", verb, format_bytes(static_cast<double>(bytes)), cause));
}

}  // namespace

void Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

Pages map_pages(int64_t bytes, int access) {
  void* start = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) refuse("allocate", bytes);
  return {static_cast<std::byte*>(start), Unmap{static_cast<size_t>(bytes)}};
}

void protect_pages(std::byte* start, int64_t bytes, int access) {
  if (mprotect(start, bytes, access) != 0)
    refuse((access & PROT_EXEC) != 0 ? "execute code of" : "allocate", bytes);
}

CodeMapping::CodeMapping(std::string_view image)
    : pages_(map_pages(std::max<int64_t>(std::ssize(image), 1), PROT_READ | PROT_WRITE)) {
  char* first = reinterpret_cast<char*>(start());
  image.copy(first, image.size());
  protect_pages(start(), std::ssize(image), PROT_READ | PROT_EXEC);
  __builtin___clear_cache(first, first + image.size());
}

Allocation allocate_aligned(size_t bytes) {
  Allocation memory(at_allocate(bytes), std::free);
  if (!memory) refuse("allocate", static_cast<int64_t>(bytes));
  return memory;
}

}  // namespace autotune
