#include <algorithm>
#include <iterator>

#include "ir/verify.h"
#include "schedule/algorithms.h"
#include "schedule/block_dots.h"
#include "schedule/convolution.h"
#include "schedule/depthwise.h"
#include "schedule/dot_instructions.h"
#include "schedule/joined_dots.h"
#include "schedule/pairing.h"
#include "schedule/words.h"

namespace autotune {
namespace {

template <typename T>
std::vector<T> moved_last(std::vector<T> items, size_t position) {
  std::rotate(items.begin() + position, items.begin() + position + 1, items.end());
  return items;
}

TensorId add_permuted(Compute& compute, TensorId like, size_t dimension, DType dtype) {
  const Tensor tensor = compute.tensors[like];
  return compute.add(
      {tensor.name + "_permuted", moved_last(tensor.shape, dimension), Role::kTemporary, dtype});
}

// A 16-bit operand that a contraction reads many times is converted once.
Compute widen_operands(Compute compute) {
  constexpr int64_t kReuseThatPays = 16;
  for (size_t s = 0; s < compute.stages.size(); ++s) {
    for (size_t side = 0; side < 2 && compute.stages[s].is_contraction(); ++side) {
      const Stage& stage = compute.stages[s];
      const TensorId id = stage.body->args[side]->tensor();
      const Tensor& tensor = compute.tensors[id];
      if (is_short_float(tensor.dtype) && !tensor.is_constant() && !tensor.shape.empty() &&
          (volume(stage.spatial) * volume(stage.reduce)).most() >=
              kReuseThatPays * tensor.elements().most()) {
        s = read_with_dimension_last(compute, s, id, tensor.shape.size() - 1);
      }
    }
  }
  return compute;
}

// Phases save few products, and a dilated window scatters its tiles. The estimate does not see all that this
// costs, which only many channels repay. In an image shorter than the window, the guard repairs every tile.
bool tiles_may_lose(const Compute& compute) {
  constexpr int64_t kChannelsThatRepayDilation = 32;
  const Convolution conv = find_convolution(compute, compute.stages[0]).value();
  const bool is_narrow =
      std::min(volume(conv.channels).most(), volume(conv.filters).most()) < kChannelsThatRepayDilation;
  return std::ranges::any_of(conv.windows, [&](const Convolution::Window& window) {
    return window.stride > 1 || (window.dilation > 1 && is_narrow) ||
           window.pixel.extent.most() < window.reach();
  });
}

Algorithm verified(Algorithm algorithm) {
  verify(algorithm.compute, algorithm.name);
  return algorithm;
}

std::vector<Algorithm> dot_algorithms(const Compute& compute, const Target& target) {
  std::vector<Algorithm> algorithms;
  const std::vector<const DotInstruction*> instructions = dot_instructions_of(target);
  for (const DotInstruction* instruction : instructions) {
    if (instruction->is_matrix) {
      if (const std::optional<Compute> pairs = in_pairs_of_words(compute, *instruction))
        algorithms.push_back(verified({std::string(instruction->name), *pairs}));
      continue;
    }
    const auto is_better = [&](const DotInstruction* other) {
      return other->left == instruction->left && other->right == instruction->right && other->accumulates;
    };
    if (!instruction->accumulates && std::ranges::any_of(instructions, is_better)) continue;
    if (const std::optional<Compute> words = in_words(compute, *instruction))
      algorithms.push_back(verified({std::string(instruction->name), split_phases(*words).value_or(*words)}));
    else if (const std::optional<Compute> taps = in_words_of_taps(compute, *instruction))
      algorithms.push_back(verified({std::string(instruction->name), *taps}));
    if (const std::optional<Compute> joinable = in_joinable_dots(compute, *instruction))
      algorithms.push_back(verified({std::string(instruction->name) + "_joined", *joinable}));
    // Where bytes serve, wider elements are only half as fast.
    if (const std::optional<Compute> blocks = in_block_dots(compute, *instruction);
        blocks && (algorithms.empty() || size_of(instruction->left) == 1))
      algorithms.push_back(verified({std::string(instruction->name), *blocks}));
    if (instruction->left != DType::kInt16) continue;
    for (const int outputs : {2, 4}) {
      const std::optional<Compute> transformed = integer_winograd(compute, outputs);
      if (const auto words = transformed ? in_words(*transformed, *instruction) : std::nullopt)
        algorithms.push_back(verified({"winograd" + std::to_string(outputs), *words}));
    }
  }
  return algorithms;
}

}  // namespace

Algorithm plain_algorithm(const Compute& written) {
  Compute compute = inline_stages(written);
  // Run as written, such a stage would spend most of its time on taps that miss.
  std::optional<Compute> phased = split_phases(compute);
  return verified(phased ? Algorithm{"phases", std::move(*phased)} : Algorithm{"direct", std::move(compute)});
}

std::vector<Algorithm> algorithms_for(const Compute& written, const Target& target) {
  const Compute compute = inline_stages(written);
  std::vector<Algorithm> with_dots = dot_algorithms(compute, target);
  // Plain products of integers are several times slower than the worst of these.
  if (!with_dots.empty() && compute.math == Math::kFloat32) return with_dots;
  std::vector<Algorithm> algorithms = {plain_algorithm(written)};
  algorithms[0].compute = widen_operands(std::move(algorithms[0].compute));
  std::ranges::move(with_dots, std::back_inserter(algorithms));
  if (algorithms[0].name == "phases") {
    if (std::optional<Compute> permuted = split_phases_with_channels_last(compute))
      algorithms.push_back(verified({"phases_permuted", std::move(*permuted)}));
    return algorithms;
  }
  for (const int outputs : {2, 4, 6}) {
    if (std::optional<Compute> transformed = winograd(compute, outputs)) {
      algorithms.push_back(verified({"winograd" + std::to_string(outputs), std::move(*transformed),
                                     WinogradGuard{compute.stages[0], outputs}, tiles_may_lose(compute)}));
    }
  }
  if (std::optional<Compute> spread = taps_as_filters(compute, target.float_lanes()))
    algorithms.push_back(
        verified({.name = "taps_as_filters", .compute = std::move(*spread), .needs_trial = true}));
  if (std::optional<Compute> paired = in_pairs(compute))
    algorithms.push_back(verified({.name = "pairs", .compute = std::move(*paired), .needs_trial = true}));
  return algorithms;
}

bool Algorithm::is_exact() const {
  return !guard &&
         std::ranges::none_of(compute.stages, [](const Stage& stage) { return stage.shortcut.has_value(); });
}

std::optional<size_t> misplaced(const std::vector<Expr>& indices, const Axis& axis) {
  const auto found =
      std::ranges::find_if(indices, [&](const Expr& index) { return depends_on(index, axis.name); });
  if (found == indices.end() || found + 1 == indices.end()) return std::nullopt;
  return found - indices.begin();
}

size_t read_with_dimension_last(Compute& compute, size_t stage, TensorId tensor, size_t dimension) {
  Stage copy{.output =
                 add_permuted(compute, tensor, dimension, arithmetic_type(compute.tensors[tensor].dtype))};
  for (const Dim& extent : compute.tensors[tensor].shape) {
    copy.spatial.push_back({"d" + std::to_string(copy.spatial.size()), extent});
  }
  copy.body = compute.at(tensor, indices_of(copy.spatial));
  copy.indices = moved_last(indices_of(copy.spatial), dimension);

  Expr& body = compute.stages[stage].body;
  body = rewrite(body, Op::kLoad, [&](const Expr& old) {
    if (old->tensor() != tensor) return old;
    return load(copy.output, moved_last(old->indices(), dimension), old->guard(), old->fill());
  });
  compute.stages.insert(compute.stages.begin() + static_cast<ptrdiff_t>(stage), copy);
  return stage + 1;
}

void write_with_dimension_last(Compute& compute, size_t stage, size_t dimension) {
  Stage& writer = compute.stages[stage];
  Stage copy{
      .output = writer.output, .spatial = writer.spatial, .indices = writer.indices, .tail = writer.tail};
  writer.output = add_permuted(compute, writer.output, dimension, writer.dtype());
  writer.indices = moved_last(writer.indices, dimension);
  writer.tail = reduced();
  copy.body = compute.at(writer.output, writer.indices);
  compute.stages.insert(compute.stages.begin() + static_cast<ptrdiff_t>(stage) + 1, copy);
}

Expr reindex(const Compute& compute, const Expr& expr, const Bindings& bindings) {
  return rewrite(substitute(expr, bindings), Op::kLoad, [&](const Expr& moved) {
    const Expr is_within = compute.tensors[moved->tensor()].contains(moved->indices());
    return load(moved->tensor(), moved->indices(), all_of({is_within, moved->guard()}), moved->fill());
  });
}

}  // namespace autotune
