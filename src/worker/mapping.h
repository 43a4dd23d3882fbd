// Memory for kernels that nobody trusts yet: a stray access faults, or at least leaves a trace.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/memory.h"

namespace autotune {

// Aligned to 64 bytes, and as near to a guard page at its end as that allows. The bytes just outside it
// hold a canary. Throws EnvironmentError if memory runs out.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(int64_t bytes);

  // The memory that a new buffer of this size takes.
  static int64_t capacity_for(int64_t bytes);

  std::byte* data() const { return data_; }
  std::byte* guard() const { return start_ + capacity_; }
  int64_t bytes() const { return bytes_; }
  int64_t capacity() const { return capacity_; }

  // Makes it a writable buffer of another size, within its capacity and with any contents.
  void reuse(int64_t bytes);
  void make_read_only();
  bool canary_intact() const;

 private:
  void protect(int access);

  int64_t capacity_;
  Pages pages_;
  std::byte* start_ = nullptr;  // of the accessible pages
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
  bool writable_ = false;
};

}  // namespace autotune
