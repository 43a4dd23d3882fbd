#include "ir/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "support/error.h"

namespace autotune {
namespace {

class Verifier {
 public:
  Verifier(const std::vector<Tensor>& tensors, std::string_view pass, std::string_view place)
      : tensors_(tensors), pass_(pass), place_(place) {}

  void check_stage(const Stage& stage, const std::vector<bool>& is_written, bool is_alone) {
    is_flat_ = false;
    const Tensor& output = tensor(stage.output);
    is_setup_ = output.is_constant();
    require(!output.is_argument() && !is_written[stage.output], "a second writer of", output.name);
    require(stage.indices.size() == output.shape.size(), "the wrong number of indices into", output.name);
    require(!stage.is_update() || (is_alone && stage.reduce.empty() && stage.tail == reduced()),
            "more than an update of", output.name);
    for (const Expr& read : stage.loads()) {
      const TensorId id = read->tensor();
      require(tensor(id).is_argument() || is_written[id] || (stage.is_update() && id == stage.output),
              "a read before the write of", tensor(id).name);
    }
    for (const Axis& axis : stage.spatial) bind_axis(axis);
    for (const Axis& axis : stage.serial) bind_axis(axis);
    for (const Expr& index : stage.indices) check_index(index);
    in_scope([&] {
      for (const Axis& axis : stage.reduce) bind_axis(axis);
      check(stage.body);
    });
    bound_.push_back(reduced()->name);
    check(stage.tail);
  }

  void check_all(const std::vector<Expr>& exprs, const std::vector<std::string>& variables) {
    bound_ = variables;
    for (const Expr& expr : exprs) check(expr);
  }

  void check_kernel(const Kernel& kernel) {
    require(kernel.work_items.most() >= 1 && kernel.threads >= 1, "a kernel with no work");
    is_setup_ = kernel.setup;
    is_final_ = true;
    bound_ = {kWorkItem, kThread};
    check(kernel.body);
  }

 private:
  void require(bool holds, std::string_view fault, std::string_view name = {}) const {
    if (holds) return;
    bug(fmt::format("the pass {} left {}{}{} in {}", pass_, fault, name.empty() ? "" : " ", name, place_));
  }

  const Tensor& tensor(TensorId id) const {
    require(id >= 0 && id < std::ssize(tensors_), "an access to a buffer that does not exist");
    return tensors_[id];
  }

  bool is_bound(const std::string& name) const { return std::ranges::find(bound_, name) != bound_.end(); }

  void bind_axis(const Axis& axis) {
    require(!is_bound(axis.name), "two axes called", axis.name);
    require(axis.extent.most() >= 1, "the empty axis", axis.name);
    bound_.push_back(axis.name);
  }

  // What was found right within a scope may lean on its variables, so it is forgotten with them.
  void in_scope(const auto& work) {
    const size_t variables = bound_.size();
    const size_t checked = checked_in_order_.size();
    work();
    bound_.resize(variables);
    for (; checked_in_order_.size() > checked; checked_in_order_.pop_back())
      checked_.erase(checked_in_order_.back());
  }

  void check(const Expr& expr) {
    require(static_cast<bool>(expr), "an expression that is missing");
    if (expr->op == Op::kConstant || !checked_.insert(expr->hash).second) return;
    checked_in_order_.push_back(expr->hash);
    for (const Expr& arg : expr->args) check(arg);
    const std::vector<Expr>& args = expr->args;
    switch (expr->op) {
      case Op::kVariable:
        return require(is_final_ && !expr->is_index() ? assigned_.contains(expr->hash) : is_bound(expr->name),
                       "the unbound variable", expr->name);
      case Op::kLoad: return check_load(expr);
      case Op::kTable: return require(!is_final_, "a table whose axes are not unrolled");
      case Op::kSelect:
        return require(is_condition(args[0]) && args[1]->type == args[2]->type, "a select of mixed types");
      case Op::kAdd:
      case Op::kSub:
      case Op::kMul:
      case Op::kDiv:
      case Op::kMin:
      case Op::kMax:
      case Op::kLess:
      case Op::kLessEqual:
      case Op::kEqual:
      case Op::kShuffle: return require(args[0]->type == args[1]->type, "an operation on mixed types");
      default: return;
    }
  }

  static bool is_condition(const Expr& expr) { return expr->type == Type(DType::kBool); }

  void check_index(const Expr& index) {
    check(index);
    require(index->is_index(), "a value in place of an index");
  }

  void check_scalar_index(const Expr& index) {
    check_index(index);
    require(index->lanes == 1, "a vector in place of a scalar");
  }

  void check_load(const Expr& load) const {
    const Tensor& source = tensor(load->tensor());
    require(load->args.size() == 2 + (is_flat_ ? 1 : source.shape.size()), "the wrong number of indices into",
            source.name);
    require(is_condition(load->guard()) && load->fill()->op == Op::kConstant, "a malformed load of",
            source.name);
    require(!is_setup_ || source.is_constant() || source.role == Role::kScratch,
            "a constant that is derived from", source.name);
  }

  void check(const Block& block) {
    for (const Statement& statement : block) std::visit([this](const auto& kind) { check(kind); }, statement);
  }

  void check(const Loop& s) {
    check_scalar_index(s.begin);
    check_scalar_index(s.end);
    in_scope([&] {
      bound_.push_back(s.variable);
      check(s.body);
    });
  }

  void check(const Branch& s) {
    check(s.condition);
    require(is_condition(s.condition) && s.condition->lanes == 1, "a branch on what is not one bool");
    in_scope([&] { check(s.if_true); });
    in_scope([&] { check(s.if_false); });
  }

  void check(const Let& s) {
    check_index(s.value);
    bound_.push_back(s.variable);
  }

  void check(const Assign& s) {
    const Expr& target = s.accumulator;
    check(s.value);
    require(target->op == Op::kVariable && !target->is_index(), "an assignment to what is no accumulator");
    require(s.value->type == target->type, "a value of another type for", target->name);
    require(s.value->lanes == 1 || s.value->lanes == target->lanes, "a vector of another width for",
            target->name);
    assigned_.insert(target->hash);
  }

  void check(const Store& s) {
    const Tensor& target = tensor(s.buffer);
    check_index(s.offset);
    check(s.value);
    check(s.guard);
    require(!target.is_argument() && (target.role == Role::kScratch || target.is_constant() == is_setup_),
            "a store that the role forbids to", target.name);
    require(is_condition(s.guard), "a malformed store to", target.name);
    for (const int lanes : {s.value->lanes, s.guard->lanes})
      require(lanes == 1 || lanes == s.offset->lanes, "a vector of another width for", target.name);
  }

  void check(const Prefetch& s) {
    tensor(s.buffer);
    check_scalar_index(s.offset);
  }

  void check(const Barrier&) {}
  void check(const CommitCopies&) {}
  void check(const WaitForCopies& s) const { require(s.pending >= 0, "a wait that cannot end"); }

  void check(const AsyncCopy& s) {
    check_scratch_access(s.buffer, s.offset);
    check(s.source);
    const Tensor& target = tensor(s.buffer);
    require(s.source->op == Op::kLoad && s.source->guard()->lanes == 1 &&
                (target.dtype == DType::kWord ? s.source->dtype() : tensor(s.source->tensor()).dtype) ==
                    target.dtype,
            "a copy that is no plain one to", target.name);
  }

  void check(const LoadWords& s) {
    check(s.source);
    require(s.source->lanes == 1 || std::ssize(s.words) * 4 == int64_t{s.source->lanes} * size_of(s.dtype),
            "a vector that does not fill its words");
    assign_words(s.words);
  }

  void check(const StoreWords& s) {
    check(Store{s.buffer, s.offset, s.words.at(0)});
    for (const Expr& word : s.words) check(word);
  }

  void check(const LoadFragments& s) {
    check_scratch_access(s.buffer, s.offset);
    require(s.words.size() == 4, "a load of other than four fragments");
    assign_words(s.words);
  }

  void check(const MultiplyFragments& s) {
    require(s.sums.size() == 4 && s.rows.size() == 2 * s.columns.size(), "fragments that do not fit");
    for (const std::vector<Expr>* exprs : {&s.sums, &s.rows, &s.columns}) {
      for (const Expr& expr : *exprs) check(expr);
    }
  }

  void check(const RoundToTf32& s) { check(s.word); }

  void check_scratch_access(TensorId buffer, const Expr& offset) {
    check_scalar_index(offset);
    require(tensor(buffer).role == Role::kScratch, "an access that only scratch allows to",
            tensor(buffer).name);
  }

  void assign_words(const std::vector<Expr>& words) {
    for (const Expr& word : words) {
      require(word->op == Op::kVariable && word->type == Type(DType::kUInt32), "a load into what is no word");
      assigned_.insert(word->hash);
    }
  }

  const std::vector<Tensor>& tensors_;
  std::string_view pass_;
  std::string_view place_;
  bool is_flat_ = true;
  bool is_setup_ = false;
  bool is_final_ = false;  // ready for the code generator
  std::vector<std::string> bound_;
  std::unordered_set<uint64_t> assigned_;
  std::unordered_set<uint64_t> checked_;
  std::vector<uint64_t> checked_in_order_;
};

}  // namespace

void verify(const Compute& compute, std::string_view pass) {
  std::vector<bool> is_written(compute.tensors.size());
  for (size_t s = 0; s < compute.stages.size(); ++s) {
    Verifier(compute.tensors, pass, fmt::format("stage {}", s))
        .check_stage(compute.stages[s], is_written, compute.stages.size() == 1);
    is_written[compute.stages[s].output] = true;
  }
}

void verify(const std::vector<Expr>& exprs, const std::vector<Tensor>& buffers,
            const std::vector<std::string>& variables, std::string_view pass) {
  Verifier(buffers, pass, "a tile").check_all(exprs, variables);
}

void verify(const Kernel& kernel, const std::vector<Tensor>& buffers, std::string_view pass) {
  Verifier(buffers, pass, kernel.name).check_kernel(kernel);
}

}  // namespace autotune
