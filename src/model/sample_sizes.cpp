#include "model/sample_sizes.h"

#include <algorithm>
#include <set>

#include "ir/sizes.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/seeded.h"

namespace autotune::model {
namespace {

constexpr int kSampleDraws = 4096;
constexpr size_t kEnoughSamples = 64;

// A scalar input is compared with a few numbers, which no draw from its range would hit.
std::vector<int64_t> compared_numbers(const Model& model, const OpenSize& size) {
  std::set<int64_t> numbers = {size.range.least, 0, 1};
  std::set<uint64_t> seen;
  const auto add_those_of = [&](const Expr& condition) {
    if (!seen.insert(condition->hash).second) return;
    for (const Expr& sum : parts_of(condition, Op::kAffine)) {
      for (size_t i = 0; i < sum->args.size(); ++i) {
        if (sum->args[i]->name != size.name) continue;
        const int64_t root = -sum->integer / sum->integers[i];
        numbers.insert({root - 1, root, root + 1});
      }
    }
  };
  for (const Step& step : model.steps) add_those_of(step.condition);
  for (const SizeRule& rule : model.rules) add_those_of(rule.holds);
  std::erase_if(numbers,
                [&](int64_t number) { return number < size.range.least || number > size.range.most; });
  return {numbers.begin(), numbers.end()};
}

// Rules mostly ask for a multiple, or for two sizes to be equal.
int64_t drawn_extent(const OpenSize& size, double share, const SizeValues& earlier, bool is_plain,
                     Random& random) {
  constexpr int64_t kSteps[] = {2, 3, 4, 5, 7, 8, 14, 16, 32, 64, 128};
  int64_t value = sizes_along({size}, std::clamp(share, 0.0, 1.0)).at(size.name);
  if (!is_plain && random.chance(0.5)) value = round_up(value, kSteps[random.below(std::size(kSteps))]);
  if (!is_plain && !earlier.empty() && random.chance(0.3))
    value = std::next(earlier.begin(), random.between(0, std::ssize(earlier) - 1))->second;
  return std::clamp(value, size.range.least, size.range.most);
}

}  // namespace

std::vector<SizeValues> sample_sizes(const Model& model, double share) {
  if (model.sizes.empty()) return {SizeValues()};
  std::map<std::string, std::vector<int64_t>> of_scalars;
  for (const OpenSize& size : model.sizes) {
    if (std::ranges::count(model.scalar_sizes, size.name, &ScalarSize::size) > 0)
      of_scalars[size.name] = compared_numbers(model, size);
  }
  std::vector<SizeValues> samples;
  Random random(0);
  for (int draw = 0; draw < kSampleDraws && samples.size() < kEnoughSamples; ++draw) {
    const double spread = 0.1 + 2.0 * draw / kSampleDraws;
    SizeValues values;
    for (const OpenSize& size : model.sizes) {
      const auto numbers = of_scalars.find(size.name);
      const int64_t value =
          numbers != of_scalars.end()
              ? numbers->second[random.below(numbers->second.size())]
              : drawn_extent(size, share + spread * (random.uniform() - 0.5), values, draw < 8, random);
      values.emplace(size.name, value);
    }
    if (std::ranges::all_of(model.rules, [&](const SizeRule& rule) { return holds_at(rule.holds, values); }))
      samples.push_back(std::move(values));
  }
  return samples;
}

}  // namespace autotune::model
