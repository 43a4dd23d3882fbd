#include "ir/program.h"

#include <algorithm>
#include <unordered_set>

#include "support/hash.h"

namespace autotune {
namespace {

// What any statement is made of, so that a walk need not know the kinds.
struct Parts {
  std::vector<Expr> exprs;
  std::vector<const Block*> blocks;
  uint64_t label = 0;
};

Parts parts(const Loop& s) { return {{s.begin, s.end}, {&s.body}, hash_bytes(s.variable)}; }
Parts parts(const Branch& s) { return {{s.condition}, {&s.if_true, &s.if_false}}; }
Parts parts(const Let& s) { return {{s.value}, {}, hash_bytes(s.variable)}; }
Parts parts(const Assign& s) { return {{s.accumulator, s.value}}; }
Parts parts(const Store& s) { return {{s.offset, s.value, s.guard}, {}, static_cast<uint64_t>(s.buffer)}; }
Parts parts(const Prefetch& s) { return {{s.offset}, {}, static_cast<uint64_t>(s.buffer)}; }
Parts parts(const Barrier&) { return {}; }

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
      if (const auto* store = std::get_if<Store>(&statement)) use_.written.push_back(store->buffer);
      if (const auto* prefetch = std::get_if<Prefetch>(&statement)) use_.read.push_back(prefetch->buffer);
      const Parts inside = parts_in(statement);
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

std::vector<TensorId> BufferUse::all() const {
  std::vector<TensorId> ids;
  std::ranges::set_union(read, written, std::back_inserter(ids));
  return ids;
}

BufferUse buffers_used(const Kernel& kernel) { return UseFinder().find(kernel.body); }

uint64_t fingerprint(const Program& program, const Kernel& kernel) {
  uint64_t hash = hash_combine(hash_combine(hash_of(kernel.body), kernel.work_items), kernel.threads);
  for (const TensorId id : buffers_used(kernel).all()) {
    const Tensor& buffer = program.buffers[id];
    hash = hash_combine(hash, buffer.elements());
    hash =
        hash_combine(hash, static_cast<uint64_t>(buffer.dtype) * 2 + (buffer.role == Role::kScratch ? 1 : 0));
  }
  return hash;
}

}  // namespace autotune
