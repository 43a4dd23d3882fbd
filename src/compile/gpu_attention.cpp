#include "compile/gpu_attention.h"

#include <algorithm>

#include "ir/verify.h"
#include "model/attention.h"
#include "schedule/nest.h"
#include "support/arithmetic.h"

namespace autotune::model {
namespace {

constexpr int64_t kLongestHead = 128;
constexpr int64_t kKeysOfTile = 16;
constexpr int64_t kPartialSums = 4;  // so that a score's multiply-adds need not wait for each other

class AttentionWriter {
 public:
  AttentionWriter(const Model& model, const ArrayLives& lives, const BandCut& cut, int64_t queries)
      : joined_(joined_step(model, lives, cut.run)),
        scores_(attention_in(model, cut).value().scores),
        mixing_(attention_in(model, cut).value().mixing),
        cut_(cut),
        threads_(queries),
        program_{joined_.compute.tensors} {}

  Program write() && {
    const Dim across = ceil_div(cut_.rows(), threads_);
    const Expr item = variable(kWorkItem, {0, (across * cut_.outer_points).most() - 1});
    const Expr row = item % max(across, 1) * threads_ + thread_;
    // A thread beyond the last query still helps to copy, and works on that query too.
    Block body = {Let{"outer", item / max(across, 1)}, Let{"query", min(row, cut_.rows() - 1)}};
    for (int64_t k = 0; k < scores_.term.extent; ++k)
      body.emplace_back(Assign{held("query", k), at(scores_, scores_.own, 0, k)});
    for (int64_t d = 0; d < mixing_.column.extent; ++d) body.emplace_back(Assign{held("mix", d), 0.0});
    append(body, {Assign{top_, -kInfinity}, Assign{total_, 0.0}, over_tiles()});

    Block stores;
    const Stage& last = mixing_.stage();
    for (int64_t d = 0; d < mixing_.column.extent; ++d) {
      const Expr destination = at(mixing_, mixing_.step->compute.at(last.output, last.indices), d, 0);
      const Expr mean = select(less(0, scores_.column.extent), held("mix", d) / total_, 0.0);
      stores.emplace_back(Store{destination->tensor(), destination->offset(),
                                apply_tail(at(mixing_, last.tail, d, 0), mean)});
    }
    body.emplace_back(Branch{less(row, cut_.rows()), std::move(stores), {}});
    program_.kernels.push_back({joined_.name, across * cut_.outer_points, std::move(body), false, threads_});
    verify(program_.kernels.back(), program_.buffers, "fuse-attention");
    return std::move(program_);
  }

 private:
  static Expr held(const std::string& name, int64_t i) {
    return value_variable(name + std::to_string(i), DType::kFloat32);
  }

  // An expression of the product's, at this thread's query, with loads of the kernel's buffers.
  Expr at(const AttentionProduct& product, const Expr& expr, const Expr& column, const Expr& term) const {
    Bindings place = {{product.banded->axis.name, counter("query", cut_.rows())},
                      {product.column.name, column},
                      {product.term.name, term}};
    bind_position(place, product.banded->outer, counter("outer", cut_.outer_points));
    const Step& step = *product.step;
    return rewrite(substitute(flat_loads(step.compute, expr), place), Op::kLoad, [&](const Expr& old) {
      TensorId id = 0;
      while (joined_.arrays.at(id) != step.arrays[old->tensor()] ||
             joined_.compute.tensors[id].is_constant() != step.compute.tensors[old->tensor()].is_constant())
        ++id;
      return load(id, {old->offset()}, old->guard(), old->fill());
    });
  }

  // Copies the tile's keys or values into shared memory, one after another, and returns that buffer.
  TensorId copy_tile(Block& block, const AttentionProduct& product, const Expr& first_key) {
    const bool is_of_keys = &product == &scores_;
    const int64_t width = (is_of_keys ? product.term : product.column).extent.fixed();
    const auto buffer = static_cast<TensorId>(program_.buffers.size());
    program_.buffers.push_back({is_of_keys ? "keys" : "values", {kKeysOfTile * width}, Role::kScratch});
    const Axis round{"round", ceil_div(kKeysOfTile * width, threads_)};
    const Expr place = round.index() * threads_ + thread_;
    // Neighbouring threads read neighbouring elements.
    const std::string& along = (is_of_keys ? product.column : product.term).name;
    const bool keys_are_near = slope(flat_loads(product.step->compute, product.shared)->offset(), along) == 1;
    const Expr within = keys_are_near ? place % kKeysOfTile : place / width;
    const Expr feature = keys_are_near ? place / kKeysOfTile : place % width;
    const Expr key = min(first_key + within, scores_.column.extent - 1);
    const Expr element =
        is_of_keys ? at(product, product.shared, key, feature) : at(product, product.shared, feature, key);
    const Store store{buffer, within * width + feature, element};
    block.emplace_back(
        Loop{round.name, 0, round.extent, {Branch{less(place, kKeysOfTile * width), {store}, {}}}});
    return buffer;
  }

  Loop over_tiles() {
    const Axis tile{"tile", ceil_div(scores_.column.extent, kKeysOfTile)};
    const Expr first = tile.index() * kKeysOfTile;
    Block body = {Barrier{}};
    const TensorId keys = copy_tile(body, scores_, first);
    const TensorId values = copy_tile(body, mixing_, first);
    const Axis within{"within", kKeysOfTile};
    append(body, {Barrier{}, Loop{within.name, 0, min(kKeysOfTile, scores_.column.extent - first),
                                  for_one_key(keys, values, within.index(), first + within.index())}});
    return {tile.name, 0, tile.extent, std::move(body)};
  }

  Block for_one_key(TensorId keys, TensorId values, const Expr& within, const Expr& key) const {
    const int64_t depth = scores_.term.extent.fixed(), width = mixing_.column.extent.fixed();
    const Expr score = held("score", 0), weight = held("weight", 0);
    Block block;
    Expr sum = structural_zero();
    for (int64_t k = 0; k < depth; ++k) {
      const Expr part = held("part", k % kPartialSums);
      const Expr term = held("query", k) * buffer_element(keys, within * depth + k, DType::kFloat32);
      block.emplace_back(Assign{part, k < kPartialSums ? term : part + term});
      if (k < kPartialSums) sum = sum + part;
    }
    block.emplace_back(Assign{score, apply_tail(at(scores_, scores_.stage().tail, key, 0), sum)});

    Block rescale = {Assign{weight, call(Function::kDecay, top_ - score)}, Assign{top_, score},
                     Assign{total_, total_ * weight}};
    for (int64_t d = 0; d < width; ++d) rescale.emplace_back(Assign{held("mix", d), held("mix", d) * weight});
    block.emplace_back(Branch{less(top_, score), std::move(rescale), {}});
    // A row with nothing but hidden keys ends as 0 / 0, the NaN that its softmax is.
    block.emplace_back(
        Assign{weight, select(equal(score, -kInfinity), 0.0, call(Function::kDecay, score - top_))});
    block.emplace_back(Assign{total_, total_ + weight});
    for (int64_t d = 0; d < width; ++d) {
      const Expr value = buffer_element(values, within * width + d, DType::kFloat32);
      block.emplace_back(Assign{held("mix", d), held("mix", d) + weight * value});
    }
    return block;
  }

  Step joined_;
  AttentionProduct scores_;
  AttentionProduct mixing_;
  const BandCut& cut_;
  int64_t threads_;
  Program program_;
  Expr thread_ = counter(kThread, threads_);
  Expr top_ = held("top", 0);
  Expr total_ = held("total", 0);
};

}  // namespace

bool suits_gpu(const Model& model, const BandCut& cut) {
  const auto fits_registers = [](const Axis& axis) {
    return axis.extent.is_fixed() && axis.extent <= kLongestHead;
  };
  const std::optional<Attention> attention = attention_in(model, cut);
  return attention && fits_registers(attention->scores.term) && fits_registers(attention->mixing.column);
}

Program attention_program(const Model& model, const ArrayLives& lives, const BandCut& cut, int64_t queries) {
  return AttentionWriter(model, lives, cut, queries).write();
}

}  // namespace autotune::model
