// Hashes that are the same on every machine. Task keys in users' logs depend on them: never change them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace autotune {

// SplitMix64's finaliser.
constexpr uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  return scramble(scramble(seed + 0x9e3779b97f4a7c15) + value);
}

// FNV-1a, scrambled.
constexpr uint64_t hash_bytes(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return scramble(hash);
}

inline std::string to_hex(uint64_t hash) {
  std::string digits(16, '0');
  for (size_t i = digits.size(); i-- > 0; hash >>= 4) digits[i] = "0123456789abcdef"[hash & 15];
  return digits;
}

}  // namespace autotune
