// A JSON value that owns its data. Objects keep their keys in the order given, so output is stable.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace autotune {

class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  Json();
  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  Json(std::nullptr_t) {}
  Json(bool value) : value_(value) {}
  template <std::integral T>
  Json(T value) : value_(static_cast<int64_t>(value)) {}
  Json(double value) : value_(value) {}
  Json(const char* value);
  Json(std::string_view value);
  Json(std::string value);
  Json(Array value);
  Json(Object value);
  template <typename T>
  Json(const std::vector<T>& values) : Json(Array(values.begin(), values.end())) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  // A number that keeps its decimal point even if it is whole, as one that was parsed does.
  static Json floating(double value);
  static Json object(Object members = {}) { return {std::move(members)}; }
  static Json array(Array elements = {}) { return {std::move(elements)}; }

  // Throws InputError, whose message starts with the line and column of the mistake.
  static Json parse(std::string_view text);

  bool is_null() const { return std::holds_alternative<std::monostate>(value_); }
  bool is_bool() const { return std::holds_alternative<bool>(value_); }
  bool is_int() const { return std::holds_alternative<int64_t>(value_); }
  bool is_number() const {
    return is_int() || std::holds_alternative<double>(value_) || std::holds_alternative<Floating>(value_);
  }
  bool is_string() const { return std::holds_alternative<std::string>(value_); }
  bool is_array() const { return std::holds_alternative<Array>(value_); }
  bool is_object() const { return std::holds_alternative<Object>(value_); }
  // "a number", "a list"..., for messages.
  std::string_view kind() const;

  // These throw InputError for a value of another kind.
  bool as_bool() const;
  int64_t as_int() const;
  double as_number() const;
  const std::string& as_string() const;
  const Array& as_array() const;
  const Object& as_object() const;
  const Json& at(std::string_view key) const;

  // Null if this is no object or lacks the key.
  const Json* find(std::string_view key) const;
  // Replaces the key's value, or appends the member.
  Json& set(std::string_view key, Json value);
  void erase(std::string_view key);
  void push_back(Json element);

  // One line. Invalid UTF-8 becomes U+FFFD and a non-finite number null, so the text always parses.
  std::string dump() const;
  // The same, but that 2.0 is written as 2. For keys and hashes, in which equal numbers must be alike.
  std::string dump_by_value() const;
  // A string without its quotes, or else the dump.
  std::string text() const;
  // Indented; containers nested deeper than `depth`, and lists of plain values, stay on one line.
  std::string pretty(int depth = 2) const;

  // Ignores the order of keys, and takes 1 and 1.0 as equal.
  bool operator==(const Json& other) const;

 private:
  class Writer;
  struct Floating {
    double value;
    bool operator==(const Floating&) const = default;
  };

  template <typename T>
  const T& get(std::string_view wanted) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object, Floating> value_;
};

}  // namespace autotune
