#include "support/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

// Task keys hash the compact form, so only the one for people escapes more than JSON demands.
void write_string(std::string_view text, bool is_for_people, std::string& out) {
  out += '"';
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const char c = text.front();
    if (length == 0) {
      out += "\\ufffd";
    } else if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (c == '\n') {
      out += "\\n";
    } else if (is_for_people ? !is_printable(text.substr(0, length)) : static_cast<unsigned char>(c) < 0x20) {
      out += fmt::format("\\u{:04x}", static_cast<uint32_t>(code_point(text.substr(0, length))));
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  out += '"';
}

}  // namespace

class Json::Writer {
 public:
  Writer(int broken_levels, bool spaced, bool keeps_points = true)
      : broken_levels_(broken_levels), spaced_(spaced), keeps_points_(keeps_points) {}

  std::string text(const Json& value) {
    write(value, 0);
    return std::move(out_);
  }

 private:
  void write(const Json& value, int level) {
    if (value.is_object()) {
      write_items(value.as_object(), "{}", level, level < broken_levels_, [&](const auto& member) {
        write_string(member.first, spaced_, out_);
        out_ += spaced_ ? ": " : ":";
        write(member.second, level + 1);
      });
    } else if (value.is_array()) {
      const bool broken = level < broken_levels_ && std::ranges::any_of(value.as_array(), &Json::is_object);
      write_items(value.as_array(), "[]", level, broken, [&](const Json& item) { write(item, level + 1); });
    } else if (value.is_string()) {
      write_string(value.as_string(), spaced_, out_);
    } else if (value.is_bool()) {
      out_ += value.as_bool() ? "true" : "false";
    } else if (value.is_int()) {
      out_ += std::to_string(value.as_int());
    } else if (value.is_number() && std::isfinite(value.as_number())) {
      const std::string digits = fmt::format("{}", value.as_number());
      out_ += digits;
      if (keeps_points_ && std::holds_alternative<Floating>(value.value_) &&
          digits.find_first_of(".e") == std::string::npos)
        out_ += ".0";
    } else {
      out_ += "null";
    }
  }

  void write_items(const auto& items, std::string_view brackets, int level, bool broken, auto write_item) {
    out_ += brackets[0];
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out_ += spaced_ && !broken ? ", " : ",";
      if (broken) new_line(level + 1);
      write_item(items[i]);
    }
    if (broken && !items.empty()) new_line(level);
    out_ += brackets[1];
  }

  void new_line(int level) { out_.append("\n").append(2 * level, ' '); }

  int broken_levels_;
  bool spaced_;
  bool keeps_points_;
  std::string out_;
};

Json::Json() = default;
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(const Json&) = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}

Json Json::floating(double value) {
  Json json;
  json.value_ = Floating{value};
  return json;
}

std::string_view Json::kind() const {
  constexpr std::string_view kKinds[] = {"null",     "true or false", "a whole number", "a number",
                                         "a string", "a list",        "an object",      "a number"};
  return kKinds[value_.index()];
}

template <typename T>
const T& Json::get(std::string_view wanted) const {
  if (const T* value = std::get_if<T>(&value_)) return *value;
  throw InputError(fmt::format("expected {}, found {}", wanted, kind()));
}

bool Json::as_bool() const { return get<bool>("true or false"); }
int64_t Json::as_int() const { return get<int64_t>("a whole number"); }
double Json::as_number() const {
  if (const auto* floating = std::get_if<Floating>(&value_)) return floating->value;
  return is_int() ? static_cast<double>(as_int()) : get<double>("a number");
}
const std::string& Json::as_string() const { return get<std::string>("a string"); }
const Json::Array& Json::as_array() const { return get<Array>("a list"); }
const Json::Object& Json::as_object() const { return get<Object>("an object"); }

const Json& Json::at(std::string_view key) const {
  if (const Json* value = find(key)) return *value;
  throw InputError(fmt::format("\"{}\" is missing", key));
}

const Json* Json::find(std::string_view key) const {
  if (!is_object()) return nullptr;
  for (const auto& [name, value] : as_object()) {
    if (name == key) return &value;
  }
  return nullptr;
}

Json& Json::set(std::string_view key, Json value) {
  auto& members = std::get<Object>(value_);
  const auto found = std::ranges::find(members, key, &Object::value_type::first);
  if (found == members.end()) {
    members.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
  return *this;
}

void Json::erase(std::string_view key) {
  std::erase_if(std::get<Object>(value_), [&](const auto& member) { return member.first == key; });
}

void Json::push_back(Json element) { std::get<Array>(value_).push_back(std::move(element)); }

std::string Json::dump() const { return Writer(0, false).text(*this); }
std::string Json::dump_by_value() const { return Writer(0, false, false).text(*this); }
std::string Json::text() const { return is_string() ? as_string() : dump(); }
std::string Json::pretty(int depth) const { return Writer(depth, true).text(*this); }

bool Json::operator==(const Json& other) const {
  if (is_number() && other.is_number() && !(is_int() && other.is_int()))
    return as_number() == other.as_number();
  if (!is_object() || !other.is_object()) return value_ == other.value_;
  return as_object().size() == other.as_object().size() &&
         std::ranges::all_of(as_object(), [&](const auto& member) {
           const Json* twin = other.find(member.first);
           return twin != nullptr && *twin == member.second;
         });
}

}  // namespace autotune
