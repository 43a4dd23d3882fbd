#include "ir/program.h"

#include <algorithm>
#include <unordered_set>

#include "ir/dot.h"
#include "support/hash.h"

namespace autotune {
namespace {

// What any statement is made of, so that a walk need not know the kinds.
struct Parts {
  std::vector<Expr> exprs;
  std::vector<const Block*> blocks;
  uint64_t label = 0;
  std::optional<TensorId> read;  // other than by a load
  std::optional<TensorId> written;
};

std::vector<Expr> chained(std::vector<Expr> first, const std::vector<Expr>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Parts writing(TensorId buffer, std::vector<Expr> exprs) {
  return {.exprs = std::move(exprs), .label = static_cast<uint64_t>(buffer), .written = buffer};
}

Parts parts(const Loop& s) { return {{s.begin, s.end}, {&s.body}, hash_bytes(s.variable)}; }
Parts parts(const Branch& s) { return {{s.condition}, {&s.if_true, &s.if_false}}; }
Parts parts(const Let& s) { return {{s.value}, {}, hash_bytes(s.variable)}; }
Parts parts(const Assign& s) { return {{s.accumulator, s.value}}; }
Parts parts(const Store& s) { return writing(s.buffer, {s.offset, s.value, s.guard}); }
Parts parts(const Prefetch& s) { return {{s.offset}, {}, static_cast<uint64_t>(s.buffer), s.buffer}; }
Parts parts(const Barrier&) { return {}; }
Parts parts(const AsyncCopy& s) { return writing(s.buffer, {s.offset, s.source}); }
Parts parts(const CommitCopies&) { return {}; }
Parts parts(const WaitForCopies& s) { return {.label = static_cast<uint64_t>(s.pending)}; }
Parts parts(const LoadWords& s) { return {chained(s.words, {s.source}), {}, static_cast<uint64_t>(s.dtype)}; }
Parts parts(const StoreWords& s) { return writing(s.buffer, chained(s.words, {s.offset})); }
Parts parts(const LoadFragments& s) {
  return {chained(s.words, {s.offset}), {}, hash_combine(s.buffer, s.transposed ? 1 : 0), s.buffer};
}
Parts parts(const MultiplyFragments& s) {
  const uint64_t types = s.of_bytes != nullptr ? hash_combine(1, s.of_bytes - dot_instructions().data())
                                               : static_cast<uint64_t>(s.operands);
  return {chained(chained(s.sums, s.rows), s.columns), {}, types};
}
Parts parts(const RoundToTf32& s) { return {{s.word}}; }

Parts parts_in(const Statement& statement) {
  return std::visit([](const auto& kind) { return parts(kind); }, statement);
}

class UseFinder {
 public:
  BufferUse find(const Block& block) {
    visit(block);
    for (std::vector<TensorId>* ids : {&use_.read, &use_.written}) {
      std::ranges::sort(*ids);
      ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
    }
    return use_;
  }

 private:
  void visit(const Block& block) {
    for (const Statement& statement : block) {
      const Parts inside = parts_in(statement);
      if (inside.read) use_.read.push_back(*inside.read);
      if (inside.written) use_.written.push_back(*inside.written);
      for (const Expr& expr : inside.exprs) visit(expr);
      for (const Block* inner : inside.blocks) visit(*inner);
    }
  }

  void visit(const Expr& expr) {
    if (expr->args.empty() || !seen_.insert(expr->hash).second) return;
    if (expr->op == Op::kLoad) use_.read.push_back(expr->tensor());
    for (const Expr& arg : expr->args) visit(arg);
  }

  BufferUse use_;
  std::unordered_set<uint64_t> seen_;
};

uint64_t hash_of(const Block& block) {
  uint64_t hash = block.size();
  for (const Statement& statement : block) {
    const Parts inside = parts_in(statement);
    hash = hash_combine(hash_combine(hash, statement.index()), inside.label);
    for (const Expr& expr : inside.exprs) hash = hash_combine(hash, expr->hash);
    for (const Block* inner : inside.blocks) hash = hash_combine(hash, hash_of(*inner));
  }
  return hash;
}

}  // namespace

void append(Block& block, Block more) {
  block.insert(block.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

void change_expressions(Block& block, const std::function<Expr(const Expr&)>& change) {
  const auto in_statement = [&](auto& s) {
    if constexpr (requires { s.begin; }) s.begin = change(s.begin);
    if constexpr (requires { s.end; }) s.end = change(s.end);
    if constexpr (requires { s.condition; }) s.condition = change(s.condition);
    if constexpr (requires { s.offset; }) s.offset = change(s.offset);
    if constexpr (requires { s.value; }) s.value = change(s.value);
    if constexpr (requires { s.guard; }) s.guard = change(s.guard);
    if constexpr (requires { s.source; }) s.source = change(s.source);
    if constexpr (requires { s.body; }) change_expressions(s.body, change);
    if constexpr (requires { s.if_true; }) change_expressions(s.if_true, change);
    if constexpr (requires { s.if_false; }) change_expressions(s.if_false, change);
  };
  for (Statement& statement : block) std::visit(in_statement, statement);
}

std::vector<TensorId> BufferUse::all() const {
  std::vector<TensorId> ids;
  std::ranges::set_union(read, written, std::back_inserter(ids));
  return ids;
}

BufferUse buffers_used(const Kernel& kernel) { return UseFinder().find(kernel.body); }

uint64_t fingerprint(const Program& program, const Kernel& kernel) {
  uint64_t hash = hash_combine(hash_combine(hash_of(kernel.body), kernel.work_items.hash()), kernel.threads);
  for (const TensorId id : buffers_used(kernel).all()) {
    const Tensor& buffer = program.buffers[id];
    hash = hash_combine(hash, buffer.elements().hash());
    hash =
        hash_combine(hash, static_cast<uint64_t>(buffer.dtype) * 2 + (buffer.role == Role::kScratch ? 1 : 0));
  }
  return hash;
}

}  // namespace autotune
