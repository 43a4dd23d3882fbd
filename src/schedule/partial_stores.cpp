#include "schedule/partial_stores.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/traverse.h"
#include "schedule/shuffles.h"

namespace autotune {
namespace {

constexpr size_t kVectorsInPack = 4;
constexpr int64_t kMostInterleaved = 4;

using Stores = std::vector<Store>;

int lanes_stored(const Store& store) { return store.offset->lanes; }

// 0 if it is not constant.
int64_t lane_stride(const Store& store) { return slope_across_lanes(store.offset).value_or(0); }

// A kQuantize, perhaps with limits or a change of sign after it.
bool ends_in_pack(const Expr& value) {
  if (value->is_index() || size_of(value->dtype()) > 1) return false;
  if (value->op == Op::kQuantize) return true;
  const bool is_by_lane = value->op == Op::kMin || value->op == Op::kMax || value->op == Op::kAdd ||
                          value->op == Op::kBitXor || value->op == Op::kCast;
  return is_by_lane && std::ranges::any_of(value->args, ends_in_pack);
}

// Their concatenation, moved ahead of the packs.
Expr joined_value(const std::vector<Expr>& values, const std::vector<int>& lanes) {
  const Expr& first = values.front();
  const auto is_alike = [&](const Expr& value) {
    return value->op == first->op && value->type == first->type && value->integer == first->integer &&
           value->args[0]->type == first->args[0]->type;
  };
  if (!ends_in_pack(first) || !std::ranges::all_of(values, is_alike)) return concatenation(values, lanes);
  std::vector<Expr> args;
  for (size_t i = 0; i < first->args.size(); ++i) {
    std::vector<Expr> column;
    for (const Expr& value : values) column.push_back(value->args[i]);
    args.push_back(joined_value(column, lanes));
  }
  return with_args(first, args);
}

// Where each store is, by the hash of its first lane's offset.
std::unordered_map<uint64_t, size_t> by_first_offset(const Stores& stores) {
  std::unordered_map<uint64_t, size_t> places;
  for (size_t i = 0; i < stores.size(); ++i) places.emplace(at_lane(stores[i].offset, 0)->hash, i);
  return places;
}

Expr offset_after(const Store& store) {
  return at_lane(store.offset, 0) + lane_stride(store) * lanes_stored(store);
}

// Whether one store may take the lanes of both.
bool are_joinable(const Store& a, const Store& b) {
  return a.guard->lanes == 1 && a.guard == b.guard && lane_stride(a) == lane_stride(b) && lane_stride(a) > 0;
}

// Each is followed by the one that goes on where it ends.
Stores in_runs(const Stores& stores) {
  std::unordered_map<uint64_t, size_t> waiting = by_first_offset(stores);
  if (waiting.size() < stores.size()) return stores;
  Stores ordered;
  for (const Store& start : stores) {
    for (auto next = waiting.find(at_lane(start.offset, 0)->hash); next != waiting.end();
         next = waiting.find(offset_after(ordered.back())->hash)) {
      ordered.push_back(stores[next->second]);
      waiting.erase(next);
    }
  }
  return ordered;
}

bool continues(const Store& before, const Store& store) {
  return are_joinable(before, store) && offset_after(before) == at_lane(store.offset, 0);
}

// One value for them all, of which each stretch of memory gets its part.
void add_pack(std::span<const Store> group, Stores& joined) {
  std::vector<Expr> values;
  std::vector<int> lanes;
  for (const Store& store : group) {
    values.push_back(store.value);
    lanes.push_back(lanes_stored(store));
  }
  const Expr all = joined_value(values, lanes);
  for (size_t first = 0, end = 0; first < group.size(); first = end) {
    // A part that began at an odd vector would have to be shifted.
    end = first + 1;
    while (first % 2 == 0 && end < group.size() && continues(group[end - 1], group[end])) ++end;
    std::vector<int64_t> picks(std::accumulate(lanes.begin() + first, lanes.begin() + end, 0));
    std::iota(picks.begin(), picks.end(), first * lanes.front());
    const auto count = static_cast<int>(picks.size());
    Store& store = joined.emplace_back(group[first]);
    if (end > first + 1) store.offset = at_lane(store.offset, 0) + lane(count) * lane_stride(store);
    store.value = count == all->lanes ? all : shuffle(all, all, picks);
  }
}

Stores in_packs(const Stores& stores) {
  Stores joined;
  for (size_t first = 0, end = 0; first < stores.size(); first = end) {
    const int lanes = lanes_stored(stores[first]);
    // Rows that are to be interleaved must all be cut alike.
    const auto may_follow = [&](const Store& before, const Store& store) {
      return lanes_stored(before) == lanes && std::has_single_bit(lanes + 0U) &&
             lanes_stored(store) <= lanes && (lane_stride(store) == 1 || continues(before, store));
    };
    end = first + 1;
    while (end < std::min(stores.size(), first + kVectorsInPack) && may_follow(stores[end - 1], stores[end]))
      ++end;
    add_pack(std::span(stores).subspan(first, end - first), joined);
  }
  return joined;
}

Store woven(const Stores& rows) {
  const auto count = static_cast<int>(rows.size());
  const int lanes = lanes_stored(rows.front());
  std::vector<Expr> values;
  for (const Store& row : rows) values.push_back(row.value);
  const std::vector<int> widths(count, lanes);
  const int half = (count + 1) / 2;
  std::vector<int64_t> picks;
  for (int i = 0; i < count * lanes; ++i) {
    const int row = i % count;
    picks.push_back((row < half ? row * lanes : kSecondVector + (row - half) * lanes) + i / count);
  }
  return {rows.front().buffer, at_lane(rows.front().offset, 0) + lane(count * lanes),
          shuffle(concatenation(std::span(values).first(half), std::span(widths).first(half)),
                  concatenation(std::span(values).subspan(half), std::span(widths).subspan(half)), picks),
          rows.front().guard};
}

Stores interleaved(const Stores& stores) {
  const std::unordered_map<uint64_t, size_t> places = by_first_offset(stores);
  std::vector<bool> is_taken(stores.size());
  Stores joined;
  for (size_t i = 0; i < stores.size(); ++i) {
    if (is_taken[i]) continue;
    const Store& first = stores[i];
    const int64_t stride = lane_stride(first);
    std::vector<size_t> members = {i};
    for (int64_t row = 1; row < stride && stride <= kMostInterleaved; ++row) {
      const auto found = places.find((at_lane(first.offset, 0) + row)->hash);
      if (found != places.end() && found->second > i && !is_taken[found->second] &&
          are_joinable(first, stores[found->second]) &&
          lanes_stored(stores[found->second]) == lanes_stored(first))
        members.push_back(found->second);
    }
    if (stride < 2 || std::ssize(members) < stride) members.resize(1);
    Stores rows;
    for (const size_t member : members) {
      is_taken[member] = true;
      rows.push_back(stores[member]);
    }
    joined.push_back(rows.size() > 1 ? woven(rows) : first);
  }
  return joined;
}

}  // namespace

Block join_partial_stores(Block block, DType dtype) {
  if (block.size() < 2) return block;
  const bool is_narrow = is_integer(dtype) && size_of(dtype) <= 2;
  if (!is_narrow && (dtype != DType::kFloat32 || lane_stride(std::get<Store>(block.front())) < 2))
    return block;
  Stores stores;
  for (const Statement& statement : block) stores.push_back(std::get<Store>(statement));
  if (std::ranges::all_of(stores, [](const Store& s) { return s.value->lanes > 1 && ends_in_pack(s.value); }))
    stores = in_packs(in_runs(stores));
  stores = interleaved(stores);
  return {stores.begin(), stores.end()};
}

}  // namespace autotune
