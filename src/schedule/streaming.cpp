#include "schedule/streaming.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "schedule/fusion.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// As far ahead as keeps some thirty lines in flight, even if a pass takes only one of every four.
constexpr int64_t kStateBytesAhead = 8192;

// Puts what `ask` gives for an offset before each statement that loads a vector of `input` from another line.
void add_prefetches(Block& code, TensorId input, int64_t per_line,
                    const std::function<Block(const Expr&)>& ask) {
  Block result;
  std::vector<Expr> asked;
  for (Statement& statement : code) {
    if (auto* loop = std::get_if<Loop>(&statement)) add_prefetches(loop->body, input, per_line, ask);
    if (auto* branch = std::get_if<Branch>(&statement)) {
      add_prefetches(branch->if_true, input, per_line, ask);
      add_prefetches(branch->if_false, input, per_line, ask);
    }
    const auto* store = std::get_if<Store>(&statement);
    const auto* assign = std::get_if<Assign>(&statement);
    const Expr value = store != nullptr ? store->value : assign != nullptr ? assign->value : Expr(0);
    for (const Expr& load : parts_of(value, Op::kLoad)) {
      if (load->tensor() != input || slope_across_lanes(load->offset()) != 1) continue;
      const Expr offset = at_lane(load->offset(), 0);
      const auto is_near = [&](const Expr& earlier) {
        const std::optional<int64_t> gap = constant_index(offset - earlier);
        return gap && std::abs(*gap) < per_line;
      };
      if (std::ranges::any_of(asked, is_near)) continue;
      asked.push_back(offset);
      append(result, ask(offset));
    }
    result.push_back(std::move(statement));
  }
  code = std::move(result);
}

}  // namespace

void prefetch_streams(Block& code, const Nest& nest, const Nest& last, int64_t block_size,
                      const std::vector<Tensor>& buffers, const Target& target) {
  if (!nest.reduce.empty() || &nest == &last || nest.operands.empty()) return;
  const Access& input = nest.operands.front();
  const Tensor& tensor = buffers[input.load->tensor()];
  const std::optional<Dim> stride = stride_along(input.load->offset(), kBlockStart);
  const bool lies_alike = last.destination->offset() == input.load->offset();
  if (input.role != Role::kInput || !stride || !lies_alike ||
      !is_streamed(static_cast<double>(tensor.bytes().most()), target))
    return;
  const TensorId id = input.load->tensor();
  add_prefetches(code, id, kLineBytes / input.element_bytes, [&](const Expr& offset) {
    return Block{Prefetch{id, offset + *stride * block_size}, Prefetch{last.destination->tensor(), offset}};
  });
}

std::vector<Stream> streams_around(const Nest& first, const Nest& last, const Dim& extent, int64_t block_size,
                                   bool with_output, const std::vector<Tensor>& tensors,
                                   const Target& target) {
  std::vector<Stream> streams;
  if (!extent.is_fixed() || extent.fixed() <= block_size * target.threads) return streams;
  const int64_t places = extent.fixed();
  const auto add = [&](const Access& access, int64_t lead) {
    const Tensor& tensor = tensors[access.load->tensor()];
    const int64_t elements = tensor.elements().most();
    if (access.load->is_open || access.is_constant() ||
        (tensor.placement && tensor.placement->elements != elements) ||
        tensor.bytes().most() < target.l2_bytes * target.threads / 2)
      return;
    // Tiles of an image are a row of tiles apart from those below them.
    if (!stride_along(access.load->offset(), kBlockStart)) lead += std::llround(std::sqrt(real(places)));
    const Expr start = min(variable(kBlockStart, {0, places - block_size}) + lead, places - block_size);
    streams.push_back({access.load->tensor(), start * (elements / places), block_size * (elements / places)});
  };
  if (!first.operands.empty()) add(first.operands.front(), block_size);
  if (with_output) add(last.result, 0);
  return streams;
}

std::vector<TensorId> state_in(const Compute& compute) {
  std::vector<TensorId> state;
  for (TensorId id = 0; id < std::ssize(compute.tensors); ++id) {
    const Tensor& tensor = compute.tensors[id];
    if (tensor.role != Role::kInput || !tensor.placement) continue;
    const Dims& strides = tensor.placement->strides;
    for (size_t d = 1; d < strides.size(); ++d) {
      if (tensor.shape[d].is_fixed() || !strides[d - 1].is_fixed() || !strides[d].is_fixed() ||
          strides[d - 1].fixed() < (strides[d] * tensor.shape[d]).most())
        continue;
      state.push_back(id);
      break;
    }
  }
  return state;
}

void prefetch_state(Block& code, TensorId state, int element_bytes) {
  add_prefetches(code, state, kLineBytes / element_bytes, [&](const Expr& offset) {
    return Block{Prefetch{state, offset + kStateBytesAhead / element_bytes}};
  });
}

}  // namespace autotune
