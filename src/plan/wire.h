// Messages as bytes: numbers little-endian, lists after their length, structs as their `fields` in order.
#pragma once

#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "support/error.h"

namespace autotune::wire {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept Struct = requires(T value) { T::fields(value); };

template <typename T>
void put(std::string& bytes, const T& value) {
  if constexpr (Number<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Optional<T>) {
    put(bytes, value.has_value());
    if (value) put(bytes, *value);
  } else if constexpr (Struct<T>) {
    std::apply([&](const auto&... field) { (put(bytes, field), ...); }, T::fields(value));
  } else {
    put(bytes, static_cast<uint32_t>(value.size()));
    if constexpr (std::is_same_v<T, std::string>) {
      bytes += value;
    } else {
      for (const auto& element : value) put(bytes, element);
    }
  }
}

inline std::string_view take_bytes(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) throw EnvironmentError("a message is cut short");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// A list grows only as its elements arrive, so a false length cannot exhaust memory.
template <typename T>
T take(std::string_view& bytes) {
  T value{};
  if constexpr (std::is_same_v<T, bool>) {
    value = take<uint8_t>(bytes) != 0;
  } else if constexpr (Number<T>) {
    take_bytes(bytes, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  } else if constexpr (Optional<T>) {
    if (take<bool>(bytes)) value = take<typename T::value_type>(bytes);
  } else if constexpr (Struct<T>) {
    std::apply([&]<typename... Field>(Field&... field) { ((field = take<Field>(bytes)), ...); },
               T::fields(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = take_bytes(bytes, take<uint32_t>(bytes));
  } else {
    for (auto left = take<uint32_t>(bytes); left > 0; --left) {
      value.insert(value.end(), take<typename T::value_type>(bytes));
    }
  }
  return value;
}

template <typename T>
std::string encode(const T& message) {
  std::string bytes;
  put(bytes, message);
  return bytes;
}

// Throws EnvironmentError.
template <typename T>
T decode(std::string_view bytes) {
  T message = take<T>(bytes);
  if (!bytes.empty()) throw EnvironmentError("a message is too long");
  return message;
}

}  // namespace autotune::wire
