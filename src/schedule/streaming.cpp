#include "schedule/streaming.h"

#include "schedule/fusion.h"

namespace autotune {
namespace {

struct PrefetchedStream {
  TensorId input = 0;
  int64_t per_line = 1;  // elements
  Dim to_next_block;
  TensorId output = 0;  // which lies as the input does
};

void add_prefetches(Block& code, const PrefetchedStream& stream) {
  Block result;
  Expr latest;
  for (Statement& statement : code) {
    if (auto* loop = std::get_if<Loop>(&statement)) add_prefetches(loop->body, stream);
    if (auto* branch = std::get_if<Branch>(&statement)) {
      add_prefetches(branch->if_true, stream);
      add_prefetches(branch->if_false, stream);
    }
    const auto* store = std::get_if<Store>(&statement);
    for (const Expr& load : store != nullptr ? parts_of(store->value, Op::kLoad) : std::vector<Expr>()) {
      if (load->tensor() != stream.input || slope_across_lanes(load->offset()) != 1) continue;
      const Expr offset = at_lane(load->offset(), 0);
      const std::optional<int64_t> gap = latest ? constant_index(offset - latest) : std::nullopt;
      if (gap && std::abs(*gap) < stream.per_line) continue;
      latest = offset;
      result.emplace_back(Prefetch{stream.input, offset + stream.to_next_block});
      result.emplace_back(Prefetch{stream.output, offset});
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
  add_prefetches(code, {input.load->tensor(), kLineBytes / input.element_bytes, *stride * block_size,
                        last.destination->tensor()});
}

}  // namespace autotune
