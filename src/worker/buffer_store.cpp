#include "worker/buffer_store.h"

#include <algorithm>

namespace autotune {
namespace {

// Tiny buffers would otherwise pile up until the system ran out of mappings.
constexpr size_t kMostBuffers = 1024;

// A much larger mapping would waste the capacity.
bool suits(const GuardedBuffer& buffer, int64_t bytes) {
  const int64_t wanted = GuardedBuffer::capacity_for(bytes);
  return buffer.capacity() >= wanted && buffer.capacity() <= wanted + wanted / 2;
}

}  // namespace

GuardedBuffer* BufferStore::find(BufferKey key) {
  const auto entry = std::ranges::find_if(entries_, [key](const Entry& e) { return e.key == key; });
  return entry == entries_.end() ? nullptr : &use(entry);
}

GuardedBuffer& BufferStore::take(int64_t bytes) {
  auto entry = smallest_spare(bytes);
  if (entry == entries_.end()) entry = evict_for(bytes);
  if (entry == entries_.end()) return use(entries_.insert(entry, {GuardedBuffer(bytes)}));
  entry->key.reset();
  entry->buffer.reuse(bytes);
  return use(entry);
}

void BufferStore::keep(GuardedBuffer& buffer, BufferKey key, bool dear) {
  buffer.make_read_only();
  for (Entry& entry : entries_) {
    if (entry.key == key) entry.key.reset();
    if (&entry.buffer != &buffer) continue;
    entry.key = key;
    entry.dear = dear;
  }
}

void BufferStore::release_all() {
  for (Entry& entry : entries_) entry.in_use = false;
}

BufferKeys BufferStore::keys() const {
  BufferKeys keys;
  for (const Entry& entry : entries_) {
    if (entry.key) keys.insert(*entry.key);
  }
  return keys;
}

int64_t BufferStore::mapped_bytes() const {
  int64_t bytes = 0;
  for (const Entry& entry : entries_) bytes += entry.buffer.capacity();
  return bytes;
}

BufferStore::Position BufferStore::smallest_spare(int64_t bytes) {
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->in_use || entry->key || !suits(entry->buffer, bytes)) continue;
    if (best == entries_.end() || entry->buffer.capacity() <= best->buffer.capacity()) best = entry;
  }
  return best;
}

// Makes room for a new mapping, unless it meets one that will do instead.
BufferStore::Position BufferStore::evict_for(int64_t bytes) {
  int64_t excess = mapped_bytes() + GuardedBuffer::capacity_for(bytes) - capacity_;
  const auto is_dear = [](const Entry& entry) { return entry.dear && entry.key; };
  int64_t dear_bytes = 0;
  for (const Entry& entry : entries_) dear_bytes += is_dear(entry) ? entry.buffer.capacity() : 0;
  for (auto entry = entries_.begin(); entry != entries_.end() && !entry->in_use;) {
    if (excess <= 0 && entries_.size() < kMostBuffers) break;
    if (is_dear(*entry) && dear_bytes <= capacity_ / 2 && entries_.size() < kMostBuffers) {
      ++entry;
      continue;
    }
    if (is_dear(*entry)) dear_bytes -= entry->buffer.capacity();
    if (suits(entry->buffer, bytes)) return entry;
    excess -= entry->buffer.capacity();
    entry = entries_.erase(entry);
  }
  return entries_.end();
}

GuardedBuffer& BufferStore::use(Position entry) {
  entry->in_use = true;
  entries_.splice(entries_.end(), entries_, entry);
  return entry->buffer;
}

}  // namespace autotune
