#include "compile/band_program.h"

#include <algorithm>
#include <ranges>

#include "compile/hidden_keys.h"
#include "compile/step_code.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "model/bands.h"

namespace autotune::model {
namespace {

constexpr const char* kOfPart = "part/";

// Gives its variables the prefix, and its buffers these ids.
void move_into_band(Block& block, const std::vector<TensorId>& ids) {
  for (Statement& statement : block) {
    std::visit(
        [&](auto& s) {
          if constexpr (requires { s.variable; }) s.variable = kOfPart + s.variable;
          if constexpr (requires { s.buffer; }) s.buffer = ids[s.buffer];
          if constexpr (requires { s.body; }) move_into_band(s.body, ids);
          if constexpr (requires { s.if_true; }) move_into_band(s.if_true, ids);
          if constexpr (requires { s.if_false; }) move_into_band(s.if_false, ids);
        },
        statement);
  }
}

class BandJoiner {
 public:
  BandJoiner(const Model& model, const ArrayLives& lives, const BandCut& cut, Bands bands, int lanes)
      : model_(model),
        run_(cut.run),
        bands_(std::move(bands)),
        attention_(attention_in(model, cut)),
        lanes_(lanes),
        joined_(joined_step(model, lives, run_)) {
    program_.buffers = joined_.compute.tensors;
  }

  Program join(const LowerPart& lower_part) && {
    std::optional<Block> others;
    for (const BandKind& kind : bands_.kinds | std::views::reverse) {
      Block code = code_of(kind, lower_part);
      others = others ? Block{Branch{kind.applies, std::move(code), std::move(*others)}} : std::move(code);
    }
    program_.kernels.push_back({joined_.name, bands_.count, std::move(others).value()});
    for (const Kernel& kernel : program_.kernels) verify(kernel, program_.buffers, "join-bands");
    return std::move(program_);
  }

 private:
  Block code_of(const BandKind& kind, const LowerPart& lower_part) {
    Block code;
    sizes_ = model_.sizes;
    values_.clear();
    for (const OpenSize& size : sizes_) values_.emplace_back(Dim(size));
    for (const auto& [size, value] : kind.sizes) code.emplace_back(new_size(size, value));
    std::vector<Compute> parts = kind.parts;
    const std::optional<HiddenKeys> hidden =
        attention_ ? leave_out_hidden_keys(*attention_, parts, lanes_) : std::nullopt;
    for (size_t s = 0; s < run_.size(); ++s) {
      append(code, code_of(s, lower_part(s, parts[s])));
      if (s == 0 && hidden) {
        append(code, code_of(0, hidden->of_scores));
        append(code, code_of(2, hidden->of_values));
        code.emplace_back(new_size(hidden->size, hidden->value));
      }
      free_arrays_after(s);
    }
    return code;
  }

  Let new_size(const OpenSize& size, const Expr& value) {
    sizes_.push_back(size);
    values_.push_back(variable(size.name, size.range));
    return {size.name, value};
  }

  Block code_of(size_t s, Program unbound) {
    const Step& step = model_.steps[run_.first + s];
    // A part works out its formulas ahead of its loops, as any kernel does.
    const auto sizes_buffer = static_cast<TensorId>(unbound.buffers.size());
    const Program part = bind_sizes(std::move(unbound), sizes_);
    const Packing packing = packing_of(part);
    const auto [packed, is_new] = packed_.try_emplace({s, packing.hash});
    std::vector<TensorId> ids(part.buffers.size(), -1);
    for (size_t i = 0; i < packing.buffers.size(); ++i) {
      if (is_new) packed->second.push_back(add(part.buffers[packing.buffers[i]]));
      ids[packing.buffers[i]] = packed->second[i];
    }

    Block code;
    std::vector<TensorId> borrowed;
    for (const Kernel& kernel : part.kernels) {
      if (kernel.setup && !is_new) continue;
      for (const TensorId id : buffers_used(kernel).all()) {
        if (ids[id] >= 0 || id == sizes_buffer) continue;
        const bool is_array = id < std::ssize(step.arrays) && step.arrays[id] != kNoArray;
        ids[id] = is_array       ? buffer_of(step.arrays[id], part.buffers[id])
                  : kernel.setup ? add(part.buffers[id])
                                 : borrowed.emplace_back(borrow(part.buffers[id]));
      }
      Block body = moved(kernel.body, ids, sizes_buffer);
      const std::string item = std::string(kOfPart) + kWorkItem;
      if (kernel.setup) {
        body.insert(body.begin(), Let{item, counter(kWorkItem, kernel.work_items)});
        program_.kernels.push_back({kernel.name, kernel.work_items, std::move(body), true});
      } else {
        append(code, looped(item, in_band(kernel.work_items), std::move(body)));
      }
    }
    // The next part then finds its memory in the caches.
    std::ranges::copy(borrowed, std::back_inserter(free_));
    return code;
  }

  void free_arrays_after(size_t s) {
    for (auto passing = passing_.begin(); passing != passing_.end();) {
      const auto uses = [&](const Step& later) {
        return std::ranges::count(later.arrays, passing->first) > 0;
      };
      if (std::ranges::any_of(std::span(model_.steps).subspan(run_.first + s + 1, run_.size() - s - 1),
                              uses)) {
        ++passing;
      } else {
        free_.push_back(passing->second);
        passing = passing_.erase(passing);
      }
    }
  }

  // What does not depend on the item stays outside its loop. A branch gives it a scope.
  static Block looped(const std::string& item, const Expr& items, Block body) {
    const auto rest = std::ranges::find_if(body, [&](const Statement& statement) {
      const auto* let = std::get_if<Let>(&statement);
      return let == nullptr || depends_on(let->value, item);
    });
    Loop loop{item, 0, items, Block(std::make_move_iterator(rest), std::make_move_iterator(body.end()))};
    body.erase(rest, body.end());
    body.emplace_back(std::move(loop));
    return {Branch{Expr::boolean(true), std::move(body), {}}};
  }

  Expr in_band(const Expr& formula) const {
    std::map<std::string, Dim> values;
    for (size_t i = 0; i < sizes_.size(); ++i) values.emplace(sizes_[i].name, Dim(values_[i]));
    return with_sizes(formula, values);
  }

  Block moved(Block block, const std::vector<TensorId>& ids, TensorId sizes_buffer) const {
    const auto renamed = [](const Expr& old) {
      return old->is_index() ? variable(kOfPart + old->name, old->range) : old;
    };
    const auto size_read = [&](const Expr& index) {
      const std::vector<Expr> reads = parts_of(index, Op::kLoad);
      const bool is_size = reads.size() == 1 && reads[0]->tensor() == sizes_buffer;
      return is_size ? values_[constant_index(reads[0]->offset()).value()] : index;
    };
    const auto reread = [&](const Expr& old) {
      return load(ids[old->tensor()], old->indices(), old->guard(), old->fill());
    };
    change_expressions(block, [&](const Expr& expr) {
      return rewrite(rewrite(rewrite(expr, Op::kVariable, renamed), Op::kToIndex, size_read), Op::kLoad,
                     reread);
    });
    move_into_band(block, ids);
    return block;
  }

  TensorId add(Tensor buffer) {
    buffer.name += "#" + std::to_string(program_.buffers.size());
    program_.buffers.push_back(std::move(buffer));
    return static_cast<TensorId>(program_.buffers.size() - 1);
  }

  // The last to fall free goes first.
  TensorId borrow(const Tensor& like) {
    const auto fits = [&](TensorId id) { return program_.buffers[id].dtype == like.dtype; };
    const auto found = std::find_if(free_.rbegin(), free_.rend(), fits);
    const TensorId id = found != free_.rend() ? *found : add({"scratch", {0}, Role::kScratch, like.dtype});
    std::erase(free_, id);
    Dim& elements = program_.buffers[id].shape[0];
    elements = std::max(elements.most(), like.elements().most());
    return id;
  }

  TensorId buffer_of(ArrayId array, const Tensor& tensor) {
    if (const auto elements = bands_.passing_elements.find(array);
        elements != bands_.passing_elements.end()) {
      if (!passing_.contains(array))
        passing_[array] = borrow({.shape = {elements->second}, .dtype = tensor.dtype});
      return passing_[array];
    }
    TensorId id = 0;
    while (joined_.arrays[id] != array || joined_.compute.tensors[id].is_constant() != tensor.is_constant())
      ++id;
    return id;
  }

  const Model& model_;
  StepRun run_;
  Bands bands_;
  std::optional<Attention> attention_;
  int lanes_;
  Step joined_;
  Program program_;
  OpenSizes sizes_;           // the model's, and those of the kind at hand
  std::vector<Expr> values_;  // of those, in the kernel
  std::map<std::pair<size_t, uint64_t>, std::vector<TensorId>> packed_;  // by step and packing
  std::map<ArrayId, TensorId> passing_;
  std::vector<TensorId> free_;
};

}  // namespace

Program band_program(const Model& model, const ArrayLives& lives, const BandCut& cut, int64_t rows,
                     const Target& target, const LowerPart& lower_part) {
  return BandJoiner(model, lives, cut, bands_of(model, cut, rows, target.threads, kWorkItem),
                    target.float_lanes())
      .join(lower_part);
}

}  // namespace autotune::model
