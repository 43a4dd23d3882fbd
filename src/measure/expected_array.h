// What one result of a user's kernel should hold, and how near to that is near enough.
//
// A float may be off by a share of its own value and of the array's small elements. That is too strict for
// an element whose large terms have cancelled, which the output alone cannot tell from a small one. But it
// moves a long way when the inputs move a little, or larger elements share its error, and `admits` allows for
// that.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/kernel_call.h"
#include "measure/magnitudes.h"
#include "worker/compare.h"

namespace autotune {

// Each float of a perturbed input is smaller by a random share of itself, up to this. It is far more than any
// tolerance, so an output that merely differs from call to call is not excused by its own scatter.
inline constexpr double kPerturbation = 1.0 / 64;

// The same inputs but for that, which `round` seeds. Integers move only where there are no floats. Nothing if
// there are no inputs.
std::optional<KernelInputs> perturbed(KernelInputs inputs, uint64_t round);

class ExpectedArray {
 public:
  // The result of the same config from perturbed inputs, for each round; empty if there is none.
  using Perturbed = std::function<std::string_view(size_t round)>;

  // `arguments` have the shapes that `elements` were made with. Index notation is `worked_out_in` floats,
  // whatever the result's type.
  ExpectedArray(const std::vector<KernelArgument>& arguments, size_t result, std::string elements,
                const std::optional<UserKernel::Tolerance>& tolerance,
                std::optional<DType> worked_out_in = std::nullopt);

  int64_t elements() const { return result_.elements(); }
  // The byte that, repeated, is least often the right answer.
  uint8_t poison() const { return poison_; }

  // A device compares element by element, with one tolerance for all.
  bool suits_device() const { return !result_.is_summed && allowances_.empty(); }
  void add_check(KernelCall& call, const KernelArgument& as_run) const;

  // Describes what is wrong. Once rounding has explained a difference, later calls allow as much.
  std::optional<std::string> mistake_in(const KernelArgument& as_run, std::string_view found,
                                        const Perturbed& perturbed_result);
  // Whether only its sum is right, which means little unless the elements are too far off for that to be
  // luck.
  bool has_sum_of(std::vector<KernelArgument> arguments, std::string_view found) const;
  // Whether the rounding errors of terms as large as the largest elements would explain all that is wrong.
  bool may_be_rounded(std::string_view found) const;

 private:
  void choose_tolerance(const std::vector<KernelArgument>& arguments, std::string_view elements,
                        std::optional<DType> worked_out_in);
  // What is compared: the elements, or their sum.
  DType compared_type() const;
  std::string compared(std::string_view elements) const;
  double value_in(std::string_view compared, size_t position) const;

  std::optional<WrongElement> first_wrong(std::string_view found, std::span<const double> allowances) const;
  bool admits(std::string_view found, const Perturbed& perturbed_result);
  double shared_error(std::string_view found) const;
  double noise_beside_peak(std::string_view found) const;
  bool allow_for_terms(std::string_view found, size_t wrong, const Perturbed& perturbed_result,
                       std::vector<double>& allowances) const;

  KernelArgument result_;
  size_t position_;
  bool has_exact_sum_;
  HostArray expected_;  // as it is compared
  uint8_t poison_;
  UserKernel::Tolerance tolerance_;
  // For `admits`, which does nothing while they are 0:
  Magnitudes magnitudes_;
  bool has_float_inputs_ = false;
  double most_shared_error_ = 0;
  double least_rounding_ = 0;       // as a share of an element's terms
  std::vector<double> allowances_;  // by element, in place of the absolute tolerance
};

// By argument; null for one that is not compared.
using Answers = std::vector<std::shared_ptr<ExpectedArray>>;

}  // namespace autotune
