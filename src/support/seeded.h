// Random choices and test data that are the same on every machine, so that host and device can each
// make a task's inputs without sending them.
#pragma once

#include <cstdint>
#include <span>

#include "support/dtype.h"
#include "support/hash.h"

namespace autotune {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(scramble(seed)) {}

  uint64_t next() { return scramble(state_ += 0x9e3779b97f4a7c15); }
  uint64_t below(uint64_t count) { return next() % count; }
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(below(most - least + 1));
  }
  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return uniform() < probability; }

 private:
  uint64_t state_;
};

// Values drawn evenly from [low, high).
struct SeededData {
  uint64_t seed = 0;
  float low = -1;
  float high = 1;
};

// `first` is the position, in the whole, of the first element to fill.
void fill_seeded(std::span<float> values, const SeededData& data, uint64_t first = 0);
void encode_seeded(DType dtype, const SeededData& data, uint64_t first, std::span<std::byte> memory);

}  // namespace autotune
