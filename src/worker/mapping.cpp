#include "worker/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "support/arithmetic.h"
#include "target/chip.h"

namespace autotune {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = 2 << 20;
// From this size on, small pages make times depend on where in the cache they happen to fall.
constexpr int64_t kLeastForHugePages = 512 << 10;
constexpr int64_t kGuardBytes = 1 << 20;  // many rows of a tensor, for a stride may leap over one page
constexpr int64_t kCanaryBytesBefore = 256;

// As a float it is a NaN, so reading it spoils the result too.
std::byte canary_at(const std::byte* address) {
  return reinterpret_cast<uintptr_t>(address) % 4 == 3 ? std::byte{0xff} : std::byte{0xa5};
}

int64_t page_for(int64_t bytes) { return bytes >= kLeastForHugePages ? kHugePage : getpagesize(); }

int guard_access() {
  static const int access = reads_masked_lanes() ? PROT_READ : PROT_NONE;
  return access;
}

}  // namespace

GuardedBuffer::GuardedBuffer(int64_t bytes)
    : capacity_(capacity_for(bytes)),
      pages_(map_pages(capacity_ + 2 * kGuardBytes + page_for(bytes), guard_access())) {
  const auto address = reinterpret_cast<intptr_t>(pages_.get());
  start_ = pages_.get() + (round_up(address + kGuardBytes, page_for(bytes)) - address);
  if (bytes >= kLeastForHugePages) madvise(start_, capacity_, MADV_HUGEPAGE);
  reuse(bytes);
}

int64_t GuardedBuffer::capacity_for(int64_t bytes) {
  return round_up(std::max<int64_t>(bytes, 1), page_for(bytes));
}

void GuardedBuffer::reuse(int64_t bytes) {
  if (!writable_) protect(PROT_READ | PROT_WRITE);
  bytes_ = bytes;
  data_ = guard() - round_up(bytes, kAlignment);
  for (std::byte* at = std::max(start_, data_ - kCanaryBytesBefore); at < data_; ++at) *at = canary_at(at);
  for (std::byte* at = data_ + bytes_; at < guard(); ++at) *at = canary_at(at);
}

void GuardedBuffer::make_read_only() { protect(PROT_READ); }

bool GuardedBuffer::canary_intact() const {
  const auto intact = [](const std::byte* first, const std::byte* end) {
    return std::all_of(first, end, [](const std::byte& found) { return found == canary_at(&found); });
  };
  return intact(std::max(start_, data_ - kCanaryBytesBefore), data_) && intact(data_ + bytes_, guard());
}

void GuardedBuffer::protect(int access) {
  protect_pages(start_, capacity_, access);
  writable_ = (access & PROT_WRITE) != 0;
}

}  // namespace autotune
