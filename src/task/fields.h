// Reads the fields of an object that a person wrote, and writes down their canonical form as it goes.
//
// Every error is an InputError that starts with the field. Two forms are kept: the definition, which has
// every field, and its essentials, which lack those at their defaults. Keys hash the essentials, so that a
// field can be added without orphaning old logs. The price is that no default may ever change.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"
#include "support/json.h"

namespace autotune {

// The most that a field may hold: the product of two such numbers cannot overflow.
inline constexpr int64_t kMaxFieldValue = (int64_t{1} << 31) - 1;

[[noreturn]] void refuse_field(std::string_view field, std::string_view cause, std::string hint = {});

// 56.0 counts as whole, as it does in JSON Schema.
int64_t whole_number(std::string_view key, const Json& value, int64_t least);

// A method with no `fallback` requires its field.
class Fields {
 public:
  // Refuses what is no object, or has a key twice. The object must outlive this.
  // Paths are relative to `folder`.
  explicit Fields(const Json& object, std::filesystem::path folder = {});

  const Json& spelling() const { return object_; }
  const std::filesystem::path& folder() const { return folder_; }
  // Absolute, so that a log means the same wherever it is read.
  std::filesystem::path path(const std::string& given) const;

  // Call it before reading: a misspelt key is then reported as that, and not as a missing one.
  void allow_only(const std::vector<std::string>& keys) const;

  // These two look without recording.
  const Json* find(std::string_view key) const { return object_.find(key); }
  const Json& require(std::string_view key) const;

  int64_t integer(std::string_view key, int64_t least, std::optional<int64_t> fallback = std::nullopt);
  // A list of `count`, or one number that stands for them all. `meaning` explains the count.
  std::vector<int64_t> integers(std::string_view key, size_t count, std::string_view meaning, int64_t least,
                                std::optional<int64_t> fallback = std::nullopt);
  // The same list, neither read nor recorded.
  Json::Array list(std::string_view key, size_t count, std::string_view meaning,
                   std::optional<int64_t> fallback) const;
  // Rounded to float32, so that 0.1 and a model's 0.10000000149 are one value.
  double number(std::string_view key, double fallback);
  bool flag(std::string_view key, bool fallback = false);
  std::string text(std::string_view key, const std::string& fallback);
  // The position among `names`, whatever the letter case.
  size_t choice(std::string_view key, const std::vector<std::string>& names,
                std::optional<size_t> fallback = std::nullopt);

  // For a field that the caller has read itself, or reads anew. `essential` is null if the value is the
  // default.
  void record(std::string_view key, Json value, Json essential);
  void record_plain(std::string_view key, const Json& value, bool is_default);

  // Reads and records a list of objects. A message names one as "`noun` 2".
  void read_each(std::string_view key, std::string_view noun, const Json::Array& objects,
                 const std::function<void(Fields&)>& read);

  const Json& definition() const { return definition_; }
  // Sorted by key, so the order of reading does not matter.
  Json essentials() const;

 private:
  const Json& object_;
  std::filesystem::path folder_;
  Json definition_ = Json::object();
  Json::Object essentials_;
};

// The field with the greatest number or product of numbers: the first suspect when a task is too large.
std::string largest_field(const Json& definition);

}  // namespace autotune
