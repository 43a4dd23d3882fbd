#include "schedule/shuffles.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/traverse.h"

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

Expr concatenation(std::span<const Expr> parts, std::span<const int> lanes) {
  if (parts.size() == 1) return parts[0];
  const size_t half = std::bit_ceil(parts.size()) / 2;
  std::vector<int64_t> picks(std::accumulate(lanes.begin(), lanes.end(), 0));
  const auto second = picks.begin() + std::accumulate(lanes.begin(), lanes.begin() + half, 0);
  std::iota(picks.begin(), second, 0);
  std::iota(second, picks.end(), kSecondVector);
  return shuffle(concatenation(parts.first(half), lanes.first(half)),
                 concatenation(parts.subspan(half), lanes.subspan(half)), picks);
}

std::vector<Expr> with_functions_together(std::vector<Expr> values) {
  constexpr size_t kTogether = 8;
  for (size_t first = 0, end = 0; first < values.size(); first = end) {
    std::vector<Expr> calls;
    for (end = first; end < values.size() && calls.size() < kTogether; ++end) {
      const std::vector<Expr> found = parts_of(values[end], Op::kFunction);
      if (found.size() != 1 || found[0]->type != DType::kFloat32 || found[0]->lanes < 4 ||
          !std::has_single_bit(found[0]->lanes + 0U) ||
          (!calls.empty() && (found[0]->lanes != calls[0]->lanes || found[0]->integer != calls[0]->integer)))
        break;
      calls.push_back(found[0]);
    }
    end = first + std::max<size_t>(calls.size(), 1);
    if (calls.size() < 2) continue;
    const int lanes = calls[0]->lanes;
    std::vector<Expr> arguments;
    for (const Expr& each : calls) arguments.push_back(each->args[0]);
    const Expr all = with_args(calls[0], {concatenation(arguments, std::vector(calls.size(), lanes))});
    for (size_t i = 0; i < calls.size(); ++i) {
      std::vector<int64_t> picks(lanes);
      std::iota(picks.begin(), picks.end(), i * lanes);
      values[first + i] =
          rewrite(values[first + i], Op::kFunction, [&](const Expr&) { return shuffle(all, all, picks); });
    }
  }
  return values;
}

}  // namespace autotune
