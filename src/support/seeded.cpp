#include "support/seeded.h"

namespace autotune {

void fill_seeded(std::span<float> values, const SeededData& data) {
  const uint64_t start = scramble(data.seed);
  // In double the product is exact, so a fused multiply-add gives the same bits as two steps.
  const double step = static_cast<double>(data.high - data.low) * 0x1p-24;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto draw = static_cast<int32_t>(scramble(start + i * 0x9e3779b97f4a7c15) >> 40);
    values[i] = static_cast<float>(data.low + draw * step);
  }
}

}  // namespace autotune
