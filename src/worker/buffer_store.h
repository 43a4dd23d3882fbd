// The CPU device's memory. Filling a buffer is dear and so is faulting in fresh pages, so it keeps
// contents by key and recycles mappings, dropping the least recently used to stay within its capacity.
#pragma once

#include <list>
#include <optional>

#include "plan/plan.h"
#include "worker/mapping.h"

namespace autotune {

// A buffer that it hands out is in use, and safe from eviction, until release_all(). Buffers in use
// may exceed the capacity.
class BufferStore {
 public:
  explicit BufferStore(int64_t capacity) : capacity_(capacity) {}

  GuardedBuffer* find(BufferKey key);
  // Writable, with any contents.
  GuardedBuffer& take(int64_t bytes);
  // Names a buffer's finished contents. It becomes read-only, so no kernel can spoil it for the next.
  // What is `dear` had to cross a link, and goes last while it fills no more than half the store.
  void keep(GuardedBuffer& buffer, BufferKey key, bool dear = false);
  void release_all();
  // Unmaps them all.
  void clear() { entries_.clear(); }

  BufferKeys keys() const;
  int64_t mapped_bytes() const;

 private:
  struct Entry {
    GuardedBuffer buffer;
    std::optional<BufferKey> key;
    bool in_use = false;
    bool dear = false;
  };
  using Position = std::list<Entry>::iterator;

  Position smallest_spare(int64_t bytes);
  Position evict_for(int64_t bytes);
  GuardedBuffer& use(Position entry);

  int64_t capacity_;
  std::list<Entry> entries_;  // the least recently used first
};

}  // namespace autotune
