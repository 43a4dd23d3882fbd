// Proves that an index is never negative where ranges alone cannot, as in `size - 1 - counter`. It takes one
// atom at a time to the bound that is worst for the claim. What it fails to prove only costs a guard.
#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "ir/dim.h"
#include "ir/polynomial.h"

namespace autotune {
namespace {

constexpr int kMostProofSteps = 48;
constexpr size_t kMostRememberedProofs = 1 << 16;

int depth_of_divisions(const Expr& index) {
  if (index->op == Op::kFloorDiv) return 1 + depth_of_divisions(index->args[0]);
  int depth = 0;
  for (size_t i = 0; index->op == Op::kAffine && i < index->args.size(); ++i)
    depth = std::max(depth, depth_of_divisions(index->args[i]));
  return depth;
}

// An atom goes before those that its bounds mention, so that they can cancel.
Expr first_to_bound(const Expr& index) {
  const auto rank = [](const Expr& atom) {
    return std::tuple(!is_formula(atom), !atom->args.empty(), depth_of_divisions(atom),
                      static_cast<bool>(atom->last));
  };
  Expr first;
  for (const IndexTerm& term : terms_of(index)) {
    for (const Expr& atom : term.atoms) {
      if (!first || rank(atom) > rank(first)) first = atom;
    }
  }
  return first;
}

// Then a number in it may have been cut short.
bool has_saturated(const Expr& index) {
  constexpr int64_t kLargest = int64_t{1} << 61;
  return index->range.least < -kLargest || index->range.most > kLargest;
}

class Prover {
 public:
  bool proves(const Expr& index) {
    if (index->range.least >= 0) return true;
    if (index->range.most < 0 || !index->is_open || has_saturated(index) || ++steps_ > kMostProofSteps)
      return false;
    const Expr atom = first_to_bound(index);
    const Factored parts = factor_out(index, atom);
    const bool rises = proves(parts.factor);
    if (!rises && !proves(-parts.factor)) return false;
    return proves_by_meaning(atom, parts, rises) ||
           proves_at(rises ? atom->range.least : atom->range.most, parts);
  }

 private:
  bool proves_at(const Expr& bound, const Factored& parts) {
    return proves(bound * parts.factor + parts.rest);
  }

  bool proves_by_meaning(const Expr& atom, const Factored& parts, bool rises) {
    const std::vector<Expr>& args = atom->args;
    switch (atom->op) {
      case Op::kVariable: return !rises && atom->last && proves_at(atom->last, parts);
      case Op::kModulo: return !rises && proves_at(args[1] - 1, parts);
      case Op::kFloorMod:
        return is_formula(atom) && proves_at(args[0] - args[0] / atom->integer * atom->integer, parts);
      case Op::kFloorDiv:
      case Op::kQuotient: {
        // d * (x / d) lies from x - d + 1 to x, and a whole number above -1 is not negative.
        const Expr divisor = divisor_of(atom);
        const Expr multiple = rises ? args[0] - divisor + 1 : args[0];
        return proves(multiple * parts.factor + (parts.rest + 1) * divisor - 1);
      }
      case Op::kMin:
      case Op::kMax:
        if (rises == (atom->op == Op::kMax)) return proves_at(args[0], parts) || proves_at(args[1], parts);
        return proves_at(args[0], parts) && proves_at(args[1], parts);
      case Op::kSelect: return proves_at(args[1], parts) && proves_at(args[2], parts);
      default: return false;
    }
  }

  int steps_ = 0;
};

}  // namespace

bool is_never_negative(const Expr& index) {
  if (index->range.least >= 0 || !index->is_open) return index->range.least >= 0;
  // The cells of a tile, and the trials of a task, ask the same again and again.
  thread_local std::unordered_map<uint64_t, bool> known;
  if (const auto found = known.find(index->hash); found != known.end()) return found->second;
  const bool is_proved = Prover().proves(index);
  if (known.size() >= kMostRememberedProofs) known.clear();
  return known[index->hash] = is_proved;
}

}  // namespace autotune
