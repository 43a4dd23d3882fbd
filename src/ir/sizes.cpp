#include "ir/sizes.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace autotune {
namespace {

// `Whole` is a Compute, which may be const.
template <typename Whole>
void for_each_part(Whole& compute, const auto& on_extent, const auto& on_place, const auto& on_expr) {
  for (auto& tensor : compute.tensors) {
    std::ranges::for_each(tensor.shape, on_extent);
    if (!tensor.placement) continue;
    on_place(tensor.placement->offset);
    on_extent(tensor.placement->elements);
    std::ranges::for_each(tensor.placement->strides, on_place);
  }
  for (auto& stage : compute.stages) {
    for (auto* axes : {&stage.spatial, &stage.reduce, &stage.serial}) {
      for (auto& axis : *axes) on_extent(axis.extent);
    }
    std::ranges::for_each(stage.indices, on_expr);
    on_expr(stage.body);
    on_expr(stage.tail);
  }
}

}  // namespace

OpenSizes sizes_of(const Compute& compute) {
  std::map<std::string, Range> found;
  const auto of_expr = [&](const Expr& expr) {
    for (const OpenSize& size : sizes_of(expr)) found.emplace(size.name, size.range);
  };
  const auto of_dim = [&](const Dim& dim) {
    if (!dim.is_fixed()) of_expr(dim);
  };
  for_each_part(compute, of_dim, of_dim, of_expr);
  OpenSizes sizes;
  for (const auto& [name, range] : found) sizes.push_back({name, range});
  return sizes;
}

Compute at_sizes(const Compute& compute, const SizeValues& values) {
  const std::map<std::string, Dim> numbers(values.begin(), values.end());
  Compute result = compute;
  for_each_part(
      result, [&](Dim& extent) { extent = std::max<int64_t>(extent.at(values), 0); },
      [&](Dim& place) { place = place.at(values); }, [&](Expr& expr) { expr = with_sizes(expr, numbers); });
  return result;
}

Dim work_of(const Compute& compute) {
  Dim work = 0;
  for (const Stage& stage : compute.stages)
    work += volume(stage.spatial) * volume(stage.reduce) * volume(stage.serial);
  return work;
}

SizeValues sizes_along(const OpenSizes& sizes, double share) {
  SizeValues values;
  for (const auto& [name, range] : sizes) {
    const double least = real(std::max<int64_t>(range.least, 1));
    const int64_t value = std::llround(least * std::pow(std::max(real(range.most) / least, 1.0), share));
    values[name] = std::clamp(value, range.least, range.most);
  }
  return values;
}

std::vector<SizeValues> usual_sizes(const OpenSizes& sizes) {
  std::vector<SizeValues> all;
  for (const double share : kUsualShares) all.push_back(sizes_along(sizes, share));
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

}  // namespace autotune
