#include <algorithm>

#include "schedule/algorithms.h"
#include "schedule/convolution.h"

namespace autotune {

std::optional<Compute> taps_as_filters(const Compute& compute, int lanes) {
  const Stage& original = compute.stages.back();
  if (compute.stages.size() != 1 || original.dtype() != DType::kFloat32) return std::nullopt;
  std::optional<Convolution> conv = find_convolution(compute, original, 1);
  if (!conv || volume(conv->groups) != 1 || volume(conv->filters) * 2 > lanes) return std::nullopt;
  const Convolution::Window window = conv->windows.back();
  if (window.stride != 1 || original.reduce.size() < 2) return std::nullopt;
  conv->windows = {window};

  Compute result = compute;
  const std::vector<Axis> of_column = chain({{window.tap}, conv->filters});
  const Axis column{":column", volume(of_column)};
  Stage spread = stage_over(result, "taps", Role::kTemporary, chain({conv->pixels(), {column}}));
  spread.reduce = original.reduce;
  std::erase_if(spread.reduce, [&](const Axis& axis) { return axis.name == window.tap.name; });
  Bindings at_column;
  const std::vector<Expr> places = delinearize(column.index(), of_column);
  for (size_t i = 0; i < places.size(); ++i) at_column.emplace_back(of_column[i].name, places[i]);
  spread.body = reindex(result, conv->image, conv->at_pixels()) * substitute(conv->weights, at_column);

  Stage gathered = original;
  std::vector<Expr> indices = conv->pixel_indices();
  indices.push_back(linearize(indices_of(of_column), of_column));
  gathered.reduce = {window.tap};
  gathered.body = result.at(spread.output, indices);
  result.stages = {spread, gathered};
  return result;
}

}  // namespace autotune
