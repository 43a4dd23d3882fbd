#include "measure/expected_array.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace autotune {
namespace {

// Of a float32 that has been through a sum in another order: a floor, and a random walk's growth.
constexpr double kLeastError = 1e-4;
constexpr double kErrorPerRootOfTerms = 4e-7;
// The floor is generous, in case the sums are longer than they seem. This one is not.
constexpr double kLeastRoundingError = 4e-6;
constexpr double kFloat64Share = 1e-6;
// Elements of one scale have an RMS below so many times their small ones.
constexpr double kMostTimesSmall = 64;
// Fast maths flushes denormals to zero, and what is made from them.
constexpr double kUnderflow = 1e-30;
constexpr double kFloat64Underflow = 1e-290;
// From here on, a largest element is a sentinel and no sum.
constexpr double kSurelySentinel = 1e30;

// Two rounds give the order of magnitude. With five, hardly one element in a billion seems steady by chance.
constexpr size_t kQuickRounds = 2;
constexpr size_t kAllRounds = 5;
// Small integers have few places to move to, and often meet in one.
constexpr size_t kMoreRoundsOfIntegers = 3;
constexpr double kLeastIntegerSteps = 4;
constexpr double kMostShareOfSpread = 1.0 / 8;
constexpr double kLuckInQuickRounds = 16;
// In a larger array, an error of the elements' own size is not worth those rounds.
constexpr int64_t kFewElements = 4096;
constexpr double kMostShareOfRms = 1.0 / 16;

// So many times a sum's tolerance do not cancel by luck.
constexpr double kTellingErrors = 100;

const std::byte* address_in(std::string_view bytes, DType dtype, size_t position) {
  return reinterpret_cast<const std::byte*>(bytes.data()) + position * size_of(dtype);
}

bool is_read(const KernelArgument& argument) {
  return argument.role == KernelArgument::Role::kInput || argument.role == KernelArgument::Role::kInout;
}

bool is_float_input(const KernelArgument& argument) { return is_read(argument) && is_float(argument.dtype); }

// An integer may be an index, a mask or a divisor, so it moves towards 1 or -1 and no further.
double shrunk(DType dtype, double value, double share) {
  if (is_float(dtype)) return value * (1 - kPerturbation * share);
  const double size = std::abs(value);
  const double steps = std::min(size, std::max(kLeastIntegerSteps, kPerturbation * size));
  return value - std::copysign(std::floor(share * steps), value);
}

// Integers may choose between branches, so one jump among their results is not counted.
double spread_of(std::span<double> values, bool may_jump) {
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return 0;
  std::ranges::sort(values);
  double spread = values.back() - values.front();
  for (size_t i = 1; may_jump && i < values.size(); ++i)
    spread = std::min(spread, (values[i - 1] - values.front()) + (values.back() - values[i]));
  return spread;
}

uint8_t poison_for(const KernelArgument& result, std::string_view elements) {
  if (!is_integer(result.dtype)) return kPoisonByte;
  std::array<int64_t, 256> uses{};
  for (const size_t size = size_of(result.dtype); !elements.empty(); elements.remove_prefix(size)) {
    if (elements.substr(0, size).find_first_not_of(elements[0]) == std::string_view::npos)
      ++uses[static_cast<uint8_t>(elements[0])];
  }
  return uses[kIntegerPoisonByte] == 0 ? kIntegerPoisonByte
                                       : static_cast<uint8_t>(std::ranges::min_element(uses) - uses.begin());
}

template <typename Number>
std::string bytes_of_number(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

}  // namespace

std::optional<KernelInputs> perturbed(KernelInputs inputs, uint64_t round) {
  if (std::ranges::none_of(inputs.arguments, is_read)) return std::nullopt;
  const auto moves = std::ranges::any_of(inputs.arguments, is_float_input) ? is_float_input : is_read;
  Random random(round);
  for (size_t i = 0; i < inputs.arguments.size(); ++i) {
    const KernelArgument& input = inputs.arguments[i];
    if (!moves(input)) continue;
    std::string bytes = inputs.fills[i] ? *inputs.fills[i]->bytes : initial_bytes(input);
    const Magnitudes magnitudes = magnitudes_of(input.dtype, bytes);
    for (size_t at = 0; at < bytes.size(); at += size_of(input.dtype)) {
      auto* element = reinterpret_cast<std::byte*>(&bytes[at]);
      const double value = decode_one(input.dtype, element);
      // The kernel may know a sentinel by its exact value.
      const bool is_sentinel = std::abs(value) == magnitudes.largest && magnitudes.rms > magnitudes.ordinary;
      if (!is_sentinel) encode_one(input.dtype, shrunk(input.dtype, value, random.uniform()), element);
    }
    inputs.fills[i].emplace(std::move(bytes), i);
  }
  return inputs;
}

ExpectedArray::ExpectedArray(const std::vector<KernelArgument>& arguments, size_t result,
                             std::string elements, const std::optional<UserKernel::Tolerance>& tolerance,
                             std::optional<DType> worked_out_in)
    : result_(arguments[result]),
      position_(result),
      has_exact_sum_(is_integer(result_.dtype) && !worked_out_in),
      expected_({}, result),
      poison_(poison_for(result_, elements)),
      tolerance_(tolerance.value_or(UserKernel::Tolerance())) {
  if (!tolerance) choose_tolerance(arguments, elements, worked_out_in);
  expected_ = {result_.is_summed ? compared(elements) : std::move(elements), result};
}

void ExpectedArray::choose_tolerance(const std::vector<KernelArgument>& arguments, std::string_view elements,
                                     std::optional<DType> worked_out_in) {
  if (has_exact_sum_) return;
  has_float_inputs_ = std::ranges::any_of(arguments, is_float_input);
  // With no floats to perturb, nothing may show that tiny values beside 1 are only its rounding errors.
  magnitudes_ = magnitudes_of(result_.dtype, elements, has_float_inputs_ ? 0 : 1);
  const double ordinary = magnitudes_.ordinary;
  if (is_integer(result_.dtype) && magnitudes_.largest * precision_of(worked_out_in.value()) < 2) return;

  // How long the sums are is not known. The fewer the results, the more may have gone into each.
  const auto count = static_cast<double>(result_.elements());
  double terms = 0;
  for (const KernelArgument& argument : arguments)
    terms += static_cast<double>(argument.elements()) / (result_.is_summed ? 1 : count);
  const double growth = kErrorPerRootOfTerms * std::sqrt(terms);
  const bool is_wide = is_integer(result_.dtype) || result_.dtype == DType::kFloat64;
  const double share = is_wide && worked_out_in != DType::kFloat32 ? kFloat64Share : 1;
  const double relative = share * (kLeastError + growth) + 2 * precision_of(result_.dtype);
  const double scale = result_.is_summed ? ordinary * std::sqrt(count) : ordinary;
  tolerance_ = {relative * scale + least_positive(result_.dtype), relative};
  if (!is_float(result_.dtype)) return;
  // Partial sums are each rounded to the array's type.
  least_rounding_ = result_.is_summed ? relative : share * (kLeastRoundingError + growth);
  if (result_.is_summed) return;
  const double underflow = result_.dtype == DType::kFloat64 ? kFloat64Underflow : kUnderflow;
  tolerance_.absolute = std::min(tolerance_.absolute, relative * kMostTimesSmall * magnitudes_.small +
                                                          std::max(underflow, least_positive(result_.dtype)));
  // A tail comes from terms near 1, or near the array's own top if it has one.
  most_shared_error_ = relative * (magnitudes_.rms < 2 * ordinary ? ordinary : std::min(ordinary, 1.0));
}

DType ExpectedArray::compared_type() const {
  if (!result_.is_summed) return result_.dtype;
  return has_exact_sum_ ? DType::kInt64 : DType::kFloat64;
}

std::string ExpectedArray::compared(std::string_view elements) const {
  if (!result_.is_summed) return std::string(elements);
  const DType dtype = result_.dtype;
  const size_t count = elements.size() / size_of(dtype);
  if (has_exact_sum_) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; ++i) sum += decode_integer(dtype, address_in(elements, dtype, i));
    // A total may wrap round where its parts do not. Narrower types would leave too few sums to tell apart.
    return bytes_of_number(wrap_to(size_of(dtype) == 4 ? dtype : DType::kInt64, static_cast<int64_t>(sum)));
  }
  long double sum = 0;
  for (size_t i = 0; i < count; ++i) sum += decode_one(dtype, address_in(elements, dtype, i));
  return bytes_of_number(static_cast<double>(sum));
}

double ExpectedArray::value_in(std::string_view compared, size_t position) const {
  return decode_one(compared_type(), address_in(compared, compared_type(), position));
}

void ExpectedArray::add_check(KernelCall& call, const KernelArgument& as_run) const {
  call.expect(expected_, {.found = static_cast<int32_t>(position_),
                          .absolute = tolerance_.absolute,
                          .relative = tolerance_.relative,
                          .shape = as_run.shape});
}

std::optional<std::string> ExpectedArray::mistake_in(const KernelArgument& as_run, std::string_view found,
                                                     const Perturbed& perturbed_result) {
  const std::string sum = result_.is_summed ? compared(found) : "";
  if (result_.is_summed) found = sum;
  const std::optional<WrongElement> wrong = first_wrong(found, allowances_);
  if (!wrong || admits(found, perturbed_result)) return std::nullopt;
  return describe(*wrong, result_.is_summed ? "the sum of " + result_.name
                                            : element_name(result_.name, as_run.shape, wrong->position));
}

bool ExpectedArray::has_sum_of(std::vector<KernelArgument> arguments, std::string_view found) const {
  arguments[position_].is_summed = true;
  const ExpectedArray sum(arguments, position_, *expected_.bytes, std::nullopt);
  if (sum.first_wrong(sum.compared(found), {})) return false;
  double errors = 0;
  for (int64_t i = 0; i < elements(); ++i)
    errors += std::abs(value_in(found, i) - value_in(*expected_.bytes, i));
  const double total = std::abs(sum.value_in(*sum.expected_.bytes, 0));
  return errors > kTellingErrors * (sum.tolerance_.absolute + sum.tolerance_.relative * total);
}

bool ExpectedArray::may_be_rounded(std::string_view found) const {
  if (least_rounding_ == 0 || magnitudes_.largest >= kSurelySentinel) return false;
  const std::string values = compared(found);
  const double rounding =
      std::max(least_rounding_ * magnitudes_.largest, tolerance_.relative * magnitudes_.rms);
  return !first_wrong(values, std::vector(values.size() / size_of(compared_type()), rounding));
}

std::optional<WrongElement> ExpectedArray::first_wrong(std::string_view found,
                                                       std::span<const double> allowances) const {
  const DType dtype = compared_type();
  Buffer buffer{.dtype = dtype, .poison = poison_};
  if (result_.role == KernelArgument::Role::kInout || result_.is_summed) buffer.initial = 0;  // no poison
  const auto wrong_among = [&](size_t first, size_t count, double absolute) {
    std::optional<WrongElement> wrong = first_wrong_element(
        buffer, {address_in(found, dtype, first), count * size_of(dtype)}, dtype,
        address_in(*expected_.bytes, dtype, first), {.absolute = absolute, .relative = tolerance_.relative});
    if (wrong) wrong->position += first;
    return wrong;
  };
  if (allowances.empty()) return wrong_among(0, found.size() / size_of(dtype), tolerance_.absolute);
  for (size_t i = 0; i < allowances.size(); ++i) {
    if (std::abs(value_in(found, i) - value_in(*expected_.bytes, i)) <= allowances[i]) continue;
    if (std::optional<WrongElement> wrong = wrong_among(i, 1, allowances[i])) return wrong;
  }
  return std::nullopt;
}

bool ExpectedArray::admits(std::string_view found, const Perturbed& perturbed_result) {
  if (least_rounding_ == 0) return false;
  std::vector<double> allowances = allowances_;
  allowances.resize(found.size() / size_of(compared_type()), tolerance_.absolute);
  const auto allow = [&](double error) {
    for (double& allowance : allowances) allowance = std::max(allowance, error);
  };
  allow(shared_error(found));
  if (const std::optional<WrongElement> wrong = first_wrong(found, allowances)) {
    if (!allow_for_terms(found, wrong->position, perturbed_result, allowances))
      allow(noise_beside_peak(found));
    if (first_wrong(found, allowances)) return false;
  }
  allowances_ = std::move(allowances);
  return true;
}

// A tail such as that of 1 + tanh(x) has the errors of terms that no input moves. Then the elements well
// above those errors have them too, which they do not where a config drops or botches only the small ones.
double ExpectedArray::shared_error(std::string_view found) const {
  constexpr double kWellAbove = 16;
  constexpr double kTooFarAbove = 1024;
  constexpr int64_t kEnoughWitnesses = 4;
  if (most_shared_error_ <= tolerance_.absolute) return 0;
  const auto size_at = [&](int64_t i) { return std::abs(value_in(*expected_.bytes, i)); };
  const auto excess_at = [&](int64_t i) {
    return std::abs(value_in(found, i) - value_in(*expected_.bytes, i)) - tolerance_.relative * size_at(i);
  };
  double error = 0;
  for (int64_t i = 0; i < elements(); ++i) {
    if (const double excess = excess_at(i); excess <= most_shared_error_) error = std::max(error, excess);
  }
  int64_t witnesses = 0;
  bool is_shared = false;
  for (int64_t i = 0; i < elements() && !is_shared; ++i) {
    if (size_at(i) <= kWellAbove * error || size_at(i) > kTooFarAbove * error) continue;
    ++witnesses;
    is_shared = excess_at(i) * kWellAbove >= error;
  }
  return is_shared || witnesses < kEnoughWitnesses ? std::min(2 * error, most_shared_error_) : 0;
}

// The last resort where no input moves the element: both arrays are a peak, and beside it only values of just
// the size of its rounding errors. Values of an everyday size beside a sentinel are not taken for that.
double ExpectedArray::noise_beside_peak(std::string_view found) const {
  constexpr double kLeastShareOfRounding = 1e-4;
  constexpr double kMostNoise = 0.01;
  constexpr double kMostTimesNoise = 64;
  if (has_float_inputs_ || result_.is_summed) return 0;
  const double rounding = least_rounding_ * magnitudes_.largest;
  const auto noise_in = [&](std::string_view elements) {
    const double noise = magnitudes_of(result_.dtype, elements, rounding).ordinary;
    return noise > kLeastShareOfRounding * rounding && noise < std::min(rounding, kMostNoise) ? noise : 0;
  };
  return std::min(rounding, kMostTimesNoise * std::min(noise_in(*expected_.bytes), noise_in(found)));
}

// False if perturbed inputs do not show large terms in the wrong element.
bool ExpectedArray::allow_for_terms(std::string_view found, size_t wrong, const Perturbed& perturbed_result,
                                    std::vector<double>& allowances) const {
  const double error = std::abs(value_in(found, wrong) - value_in(*expected_.bytes, wrong));
  const double rms = magnitudes_.rms;
  if (!std::isfinite(error) || (allowances.size() > kFewElements && error > kMostShareOfRms * rms))
    return false;

  std::vector<std::string> rounds;
  const auto has_rounds = [&](size_t wanted) {
    while (rounds.size() < wanted) {
      const std::string_view result = perturbed_result(rounds.size());
      if (result.empty()) return false;
      rounds.push_back(compared(result));
    }
    return true;
  };
  // The rounds are set against each other, and not against `found`, since all their inputs have shrunk.
  std::vector<double> values;
  const auto spread_at = [&](size_t position) {
    values.clear();
    for (const std::string& round : rounds) values.push_back(value_in(round, position));
    return spread_of(values, !has_float_inputs_);
  };
  const size_t times = has_float_inputs_ ? 1 : kMoreRoundsOfIntegers;
  if (!has_rounds(times * kQuickRounds) || error > kLuckInQuickRounds * spread_at(wrong) ||
      !has_rounds(times * kAllRounds))
    return false;

  for (size_t i = 0; i < allowances.size(); ++i) {
    const double spread = spread_at(i);
    const double terms = spread / (kPerturbation / 2);  // the root of the sum of their squares
    const double rounding = std::max(tolerance_.relative * std::min(terms, rms), least_rounding_ * terms);
    allowances[i] = std::max(allowances[i], std::min(rounding, kMostShareOfSpread * spread));
  }
  return true;
}

}  // namespace autotune
