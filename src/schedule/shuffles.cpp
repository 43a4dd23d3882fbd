#include "schedule/shuffles.h"

#include <bit>
#include <numeric>

namespace autotune {

// Each round interleaves two halves of the rows.
std::vector<Expr> transpose(std::vector<Expr> rows, int columns, int lanes) {
  const auto count = static_cast<int64_t>(rows.size());
  const auto padded = static_cast<int64_t>(std::bit_ceil(rows.size()));
  rows.resize(padded, rows.back());
  for (int64_t round = 1; round < padded; round *= 2) {
    std::vector<Expr> zipped;
    for (int64_t i = 0; i < padded; ++i) {
      std::vector<int64_t> picks;
      for (int k = 0; k < lanes; ++k) picks.push_back(k % 2 * kSecondVector + i % 2 * lanes / 2 + k / 2);
      zipped.push_back(shuffle(rows[i / 2], rows[i / 2 + padded / 2], picks));
    }
    rows = std::move(zipped);
  }
  std::vector<Expr> turned;
  for (int column = 0; column < columns; ++column) {
    const Expr& holder = rows[column * padded / lanes];
    std::vector<int64_t> picks(count);
    std::iota(picks.begin(), picks.end(), column * padded % lanes);
    turned.push_back(count == lanes ? holder : shuffle(holder, holder, picks));
  }
  return turned;
}

Expr reduced_together(Reduction reduction, std::vector<Expr> vectors) {
  const int lanes = vectors[0]->lanes;
  // A round halves the vectors. Its `bit` of a lane's number then says which of a pair that lane is from.
  for (int bit = 1; bit < lanes; bit *= 2) {
    std::vector<int64_t> own(lanes);
    std::vector<int64_t> partner(lanes);
    for (int i = 0; i < lanes; ++i) {
      const int64_t source = (i & bit) != 0 ? kSecondVector : 0;
      own[i] = source + i;
      partner[i] = source + (i ^ bit);
    }
    for (size_t i = 0; i < vectors.size() / 2; ++i) {
      const Expr first = vectors[2 * i];
      const Expr second = vectors[2 * i + 1];
      vectors[i] = combine(reduction, shuffle(first, second, own), shuffle(first, second, partner));
    }
    vectors.resize(vectors.size() / 2);
  }
  return vectors.front();
}

}  // namespace autotune
