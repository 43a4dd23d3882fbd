// What an emitter has made of each expression so far, for as long as that can be used again: until its
// scope closes, or something that it read is written.
#pragma once

#include <array>
#include <bit>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "ir/expr.h"

namespace autotune {

template <typename Result>
class Memo {
 public:
  // `make` runs unless there is a current result. `variant` tells several results of one expression apart.
  Result get(const Expr& expr, const auto& make, uint64_t variant = 0) {
    const uint64_t key = expr->hash ^ variant << 48;
    for (const Scope& scope : scopes_ | std::views::reverse) {
      const auto known = scope.find(key);
      if (known != scope.end() && is_current(known->second)) return known->second.result;
    }
    Entry fresh{make(), reads_of(expr), now_};
    return (scopes_.back()[key] = std::move(fresh)).result;
  }

  void wrote_accumulator() { wrote(kAccumulatorBit); }
  void wrote_buffer(TensorId buffer) { wrote(buffer_bit(buffer)); }
  void wrote_anything() { wrote(~uint64_t{0}); }

  // A loop's body may meet what its own last round wrote, so no read is carried into or out of a scope.
  void open_scope() {
    scopes_.emplace_back();
    wrote_anything();
  }
  void close_scope() {
    scopes_.pop_back();
    wrote_anything();
  }

  // For a scope that writes nothing, which leaves all reads current.
  void within_scope(const auto& emit) {
    scopes_.emplace_back();
    emit();
    scopes_.pop_back();
  }

 private:
  struct Entry {
    Result result{};
    uint64_t reads = 0;  // a bit for each buffer, and one for the accumulators
    uint64_t time = 0;
  };
  using Scope = std::unordered_map<uint64_t, Entry>;

  static constexpr uint64_t kAccumulatorBit = 1;
  static uint64_t buffer_bit(TensorId buffer) { return uint64_t{2} << buffer % 63; }

  uint64_t reads_of(const Expr& expr) {
    if (expr->args.empty()) return expr->op == Op::kVariable && !expr->is_index() ? kAccumulatorBit : 0;
    if (const auto known = reads_.find(expr->hash); known != reads_.end()) return known->second;
    uint64_t reads = expr->op == Op::kLoad ? buffer_bit(expr->tensor()) : 0;
    for (const Expr& arg : expr->args) reads |= reads_of(arg);
    return reads_[expr->hash] = reads;
  }

  void wrote(uint64_t bits) {
    ++now_;
    for (; bits != 0; bits &= bits - 1) last_written_[std::countr_zero(bits)] = now_;
  }

  bool is_current(const Entry& entry) const {
    for (uint64_t bits = entry.reads; bits != 0; bits &= bits - 1) {
      if (last_written_[std::countr_zero(bits)] > entry.time) return false;
    }
    return true;
  }

  std::vector<Scope> scopes_ = std::vector<Scope>(1);
  std::unordered_map<uint64_t, uint64_t> reads_;
  uint64_t now_ = 0;
  std::array<uint64_t, 64> last_written_{};
};

}  // namespace autotune
