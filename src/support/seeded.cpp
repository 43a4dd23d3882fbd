#include "support/seeded.h"

#include <algorithm>

namespace autotune {

void fill_seeded(std::span<float> values, const SeededData& data, uint64_t first) {
  const uint64_t start = scramble(data.seed);
  // In double the product is exact, so a fused multiply-add gives the same bits as two steps.
  const double step = static_cast<double>(data.high - data.low) * 0x1p-24;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto draw = static_cast<int32_t>(scramble(start + (first + i) * 0x9e3779b97f4a7c15) >> 40);
    values[i] = static_cast<float>(data.low + draw * step);
  }
}

void encode_seeded(DType dtype, const SeededData& data, uint64_t first, std::span<std::byte> memory) {
  float block[1024];
  const size_t elements = memory.size() / size_of(dtype);
  for (size_t done = 0; done < elements; done += std::size(block)) {
    const std::span values(block, std::min(std::size(block), elements - done));
    fill_seeded(values, data, first + done);
    encode(dtype, values, &memory[done * size_of(dtype)]);
  }
}

}  // namespace autotune
