// The file of a model's weights: eight bytes that say what it is, and then the packed bytes. The library
// holds their checksum, so it refuses any others. The sum is spelled out here, as a library needs nothing but
// libc.
#ifndef AUTOTUNE_RUNTIME_WEIGHTS_H
#define AUTOTUNE_RUNTIME_WEIGHTS_H

#include <stdint.h>
#include <string.h>

#define AT_WEIGHTS_MAGIC \
  "\x89"                 \
  "atwts\r\n"
enum { kWeightsMagicBytes = 8, kWeightsAlignment = 64 };

// It loses no bit of either argument, so a change to one word always changes the sum.
static inline uint64_t at_mix(uint64_t sum, uint64_t word) {
  sum = (sum ^ word) * 0xbf58476d1ce4e5b9U;
  sum = (sum ^ (sum >> 29)) * 0x94d049bb133111ebU;
  return sum ^ (sum >> 32);
}

// `bytes` is a multiple of the alignment. Each word of such a block has its own sum, so that they overlap.
static inline uint64_t at_checksum(const void* data, size_t bytes) {
  enum { kLanes = kWeightsAlignment / sizeof(uint64_t) };
  uint64_t sums[kLanes] = {1, 2, 3, 4, 5, 6, 7, 8};
  for (size_t at = 0; at < bytes; at += kWeightsAlignment) {
    uint64_t words[kLanes];
    memcpy(words, (const char*)data + at, sizeof words);
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] = at_mix(sums[lane], words[lane]);
  }
  uint64_t total = bytes;
  for (int lane = 0; lane < kLanes; ++lane) total = at_mix(total, sums[lane]);
  return total;
}

#endif
