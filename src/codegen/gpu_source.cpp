#include "codegen/gpu_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/c_values.h"
#include "ir/dot.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr const char* kGpuEntry = "tuned_kernel";

class CEmitter {
 public:
  CEmitter(const Program& program, const Dialect& dialect)
      : buffers_(program.buffers), d_(dialect), c_(dialect), values_(buffers_, dialect, c_) {}

  GpuSource emit(const Kernel& kernel) {
    GpuSource source{.entry = kGpuEntry};
    const BufferUse use = buffers_used(kernel);
    std::vector<std::string> parameters;
    std::vector<TensorId> shared;
    for (const TensorId id : use.all()) {
      const Tensor& buffer = buffers_[id];
      const std::string name = values_.name_of(id);
      if (buffer.role == Role::kScratch) {
        shared.push_back(id);
        continue;
      }
      source.arguments.push_back(id);
      parameters.push_back(fmt::format("{}{}{}* {} {}", d_.global,
                                       std::ranges::binary_search(use.written, id) ? "" : "const ",
                                       c_.stored_type(buffer.dtype), d_.restrict, name));
    }
    const std::string arrays = declare_shared(shared, source);
    values_.line(fmt::format("const int {} = {};", values_.identifier(kWorkItem), d_.block));
    values_.line(fmt::format("const int {} = {};", values_.identifier(kThread), d_.thread));
    emit(kernel.body);

    // Unless told that one block a unit will do, ptxas may spill a tile's sums to make room for a second.
    const char* least_blocks = uses_tensor_cores_ ? ", 1" : "";
    source.text = c_.preamble() +
                  fmt::format(fmt::runtime(d_.entry), kGpuEntry, kernel.threads, least_blocks) + "(" +
                  joined(parameters, ", ") + ") {\n" + arrays + values_.text() + "}\n";
    return source;
  }

 private:
  std::string declare_shared(const std::vector<TensorId>& ids, GpuSource& source) {
    int64_t bytes = 0;
    std::string arrays;
    std::string pointers =
        "  extern __shared__ __attribute__((aligned(128))) unsigned char shared_memory[];\n";
    for (const TensorId id : ids) {
      const std::string type = c_.stored_type(buffers_[id].dtype);
      const std::string name = values_.name_of(id);
      arrays += fmt::format("  {}{} {}[{}];\n", d_.shared_array, type, name, buffers_[id].elements().fixed());
      pointers += fmt::format("  {0}* const {1} = ({0}*)(shared_memory + {2});\n", type, name, bytes);
      bytes += round_up(buffers_[id].bytes().fixed(), 64);
    }
    if (bytes <= d_.most_declared_shared_bytes) return arrays;
    source.dynamic_shared_bytes = bytes;
    return pointers;
  }

  void emit(const Block& block) {
    for (const Statement& statement : block) std::visit([&](const auto& kind) { emit(kind); }, statement);
  }

  void nested(const std::string& head, const Block& block) {
    values_.nested(head, [&] { emit(block); });
  }

  void emit(const Loop& s) {
    const std::string begin = values_.value(s.begin);
    const std::string end = values_.value(s.end);
    values_.line("#pragma unroll 1");  // the schedule has unrolled as far as it wants
    nested(fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1})", values_.type_of(s.end),
                       values_.identifier(s.variable), begin, end),
           s.body);
  }

  void emit(const Branch& s) {
    nested("if (" + values_.value(s.condition) + ")", s.if_true);
    if (!s.if_false.empty()) nested("else", s.if_false);
  }

  void emit(const Let& s) {
    const std::string text = values_.value(s.value);
    values_.line(
        fmt::format("const {} {} = {};", values_.type_of(s.value), values_.identifier(s.variable), text));
  }

  void emit(const Assign& s) { values_.emit(s); }
  void emit(const Store& s) { values_.emit(s); }
  void emit(const LoadWords& s) { values_.emit(s); }
  void emit(const StoreWords& s) { values_.emit(s); }

  void emit(const Barrier&) {
    values_.line(std::string(d_.barrier) + ";");
    values_.memo().wrote_anything();
  }

  static void emit(const Prefetch&) { bug("a GPU kernel has no prefetches"); }

  void instruction(const std::string& name, const std::vector<std::string>& arguments) {
    values_.line(c_.inline_ptx(name, arguments) + ";");
  }

  std::vector<std::string> names_of(std::initializer_list<const std::vector<Expr>*> lists) {
    std::vector<std::string> names;
    for (const std::vector<Expr>* list : lists) {
      for (const Expr& accumulator : *list) names.push_back(values_.value(accumulator));
    }
    return names;
  }

  // With the constant apart, accesses share one 64-bit address and differ only in their immediate offsets.
  std::string address(TensorId buffer, const Expr& offset) {
    const Expr first = at_lane(offset, 0);
    const int64_t constant = first->op == Op::kAffine ? first->integer : 0;
    return values_.address(buffer, first - constant) + (constant == 0 ? "" : " + " + values_.value(constant));
  }

  void emit(const AsyncCopy& s) {
    instruction(fmt::format("copy_async_{}", s.source->lanes * size_of(buffers_[s.buffer].dtype)),
                {address(s.buffer, s.offset), address(s.source->tensor(), s.source->offset()),
                 values_.value(s.source->guard())});
  }

  void emit(const CommitCopies&) { instruction("commit_copies", {}); }
  void emit(const WaitForCopies& s) { instruction(fmt::format("wait_for_copies<{}>", s.pending), {}); }

  void emit(const LoadFragments& s) {
    std::vector<std::string> arguments = names_of({&s.words});
    arguments.push_back(address(s.buffer, s.offset));
    instruction(s.transposed ? "load_transposed_fragments" : "load_fragments", arguments);
    values_.memo().wrote_accumulator();
  }

  void emit(const MultiplyFragments& s) {
    uses_tensor_cores_ = true;
    const size_t depth = s.rows.size() * (s.operands == Math::kTf32 ? 2 : 4);
    instruction(s.of_bytes != nullptr ? std::string(s.of_bytes->intrinsic)
                                      : fmt::format("mma_{}_k{}", name_of(s.operands), depth),
                names_of({&s.sums, &s.rows, &s.columns}));
    values_.memo().wrote_accumulator();
  }

  void emit(const RoundToTf32& s) {
    const std::string word = values_.value(s.word);
    values_.line(word + " = " + c_.inline_ptx("round_to_tf32", {word}) + ";");
    values_.memo().wrote_accumulator();
  }

  const std::vector<Tensor>& buffers_;
  const Dialect& d_;
  CSpelling c_;
  CValues values_;
  bool uses_tensor_cores_ = false;
};

}  // namespace

GpuSource emit_gpu_source(const Program& program, const Kernel& kernel, TargetKind kind) {
  return CEmitter(program, kind == TargetKind::kCuda ? kCuda : kOpenCl).emit(kernel);
}

}  // namespace autotune
