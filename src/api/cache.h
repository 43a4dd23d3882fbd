// Compiled code on disk, so that a second start is quick.
//
// An entry holds machine code that will run, and a model's weights. So a folder that another user owns or can
// write to is not used, and only the owner can read an entry. The cache is never needed: an entry that cannot
// be read or written, or is damaged, is as good as none.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/memory.h"
#include "support/files.h"

namespace autotune::api {

class Cache {
 public:
  struct Contents {
    std::string description;
    Allocation weights{nullptr, std::free};
  };

  // An open file, which eviction cannot take away.
  class Entry {
   public:
    Entry(std::string key, Descriptor file) : key_(std::move(key)), file_(std::move(file)) {}

    // It takes no memory for the weights.
    bool is_intact() const { return read(false).has_value(); }
    // Nothing if it is damaged.
    std::optional<Contents> contents() const { return read(true); }

   private:
    std::optional<Contents> read(bool keeps_weights) const;

    std::string key_;
    Descriptor file_;
  };

  // "off" is none, and an empty folder the user's. Throws InputError for a bound that is no number.
  explicit Cache(const std::string& folder);

  // Why the folder is not used, if it was meant to be.
  const std::optional<std::string>& problem() const { return problem_; }

  // A key is a Digest's text. Any threads and processes may call these at once.
  std::optional<Entry> find(const std::string& key) const;
  // The entries that were used longest ago make room for it.
  void store(const std::string& key, std::string_view description, std::string_view weights = {}) const;

 private:
  Descriptor open_folder() const;
  void make_room(const Descriptor& folder, int64_t bytes, const std::string& replaced) const;

  std::string path_;  // empty if there is no cache
  int64_t most_bytes_ = 0;
  std::optional<std::string> problem_;
};

}  // namespace autotune::api
