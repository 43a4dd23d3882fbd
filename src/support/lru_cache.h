// A map that forgets its least recently used entries once they weigh too much.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <set>

namespace autotune {

// An entry stays where it is until a later insert() drops it.
template <typename Key, typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  Value* find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  // The new entry is kept even if it alone weighs too much.
  Value& insert(const Key& key, Value value, size_t weight) {
    erase(key);
    while (!entries_.empty() && weight_ + weight > capacity_) erase(entries_.back().key);
    entries_.push_front({key, std::move(value), weight});
    index_.emplace(key, entries_.begin());
    weight_ += weight;
    return entries_.front().value;
  }

  std::set<Key> keys() const {
    std::set<Key> all;
    for (const Entry& entry : entries_) all.insert(entry.key);
    return all;
  }

 private:
  struct Entry {
    Key key;
    Value value;
    size_t weight;
  };

  void erase(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    weight_ -= found->second->weight;
    entries_.erase(found->second);
    index_.erase(found);
  }

  size_t capacity_;
  size_t weight_ = 0;
  std::list<Entry> entries_;  // the most recently used first
  std::map<Key, typename std::list<Entry>::iterator> index_;
};

}  // namespace autotune
