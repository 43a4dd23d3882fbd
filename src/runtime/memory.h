// Memory for the runtime's C. All of it throws EnvironmentError if the system refuses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string_view>

namespace autotune {

struct Unmap {
  size_t bytes;
  void operator()(std::byte* start) const;
};

using Pages = std::unique_ptr<std::byte, Unmap>;

// `access` is as for mprotect.
Pages map_pages(int64_t bytes, int access);
void protect_pages(std::byte* start, int64_t bytes, int access);

// Machine code, mapped at the start of a page.
class CodeMapping {
 public:
  explicit CodeMapping(std::string_view image);

  std::byte* start() const { return pages_.get(); }

 private:
  Pages pages_;
};

using Allocation = std::unique_ptr<void, void (*)(void*)>;

// As a library does it: aligned, and in huge pages if it is large.
Allocation allocate_aligned(size_t bytes);

}  // namespace autotune
