#include "measure/kernel_data.h"

#include <fmt/format.h>

#include <algorithm>

#include "measure/measurer.h"
#include "support/text.h"
#include "task/kernel_instance.h"

namespace autotune {
namespace {

constexpr size_t kBytesOfOtherCases = 256 << 20;
constexpr size_t kMostKnobsNamed = 6;

bool is_given(const ElementSource& source) { return !std::holds_alternative<std::monostate>(source); }

Oracle oracle_for(const UserKernel& kernel, size_t position) {
  const KernelArgument& argument = kernel.arguments[position];
  if (!argument.is_result()) return Oracle::kNone;
  if (is_given(argument.expected)) return Oracle::kExpected;
  if (kernel.reference && std::ranges::count(kernel.reference->tensors, argument.name, &Tensor::name) > 0)
    return Oracle::kNotation;
  if (takes(kernel.reference_kernel, position)) return Oracle::kReferenceKernel;
  return takes(kernel.check, position) ? Oracle::kCheck : Oracle::kConfig;
}

std::shared_ptr<ExpectedArray> answer_from_notation(const UserKernel& kernel, size_t result,
                                                    std::string elements) {
  // A kernel may well multiply narrow floats as such, even where it adds them up in float64.
  const bool is_narrow = is_float(kernel.arguments[result].dtype) &&
                         std::ranges::any_of(kernel.arguments, [](const KernelArgument& argument) {
                           return is_float(argument.dtype) && argument.dtype != DType::kFloat64;
                         });
  return std::make_shared<ExpectedArray>(
      kernel.arguments, result, std::move(elements), kernel.tolerance,
      is_narrow ? DType::kFloat32 : kernel.reference->tensors.front().dtype);
}

std::optional<HostArray> fill_of(const KernelArgument& argument, size_t position) {
  const bool device_makes_it =
      argument.role == KernelArgument::Role::kInput && std::holds_alternative<SeededData>(argument.fill);
  if (!is_given(argument.fill) || device_makes_it) return std::nullopt;
  return HostArray(initial_bytes(argument), position);
}

std::string telling_shapes(const std::vector<KernelArgument>& arguments) {
  std::string shapes;
  for (const KernelArgument& argument : arguments) {
    if (is_given(argument.fill) || (argument.is_result() && !argument.is_summed))
      shapes += fmt::format("{};", fmt::join(argument.shape, ","));
  }
  return shapes;
}

bool has_varying_shape(const KernelArgument& argument) { return !argument.shape_formulas.empty(); }

// A formula of the position fits any shape. A sum is one number for all configs, so it has the default's.
bool is_expected_anew(const KernelArgument& result) {
  return std::holds_alternative<Formula>(result.expected) && !result.is_summed;
}

void require_comparable(const KernelArgument& result, int64_t expected_elements) {
  if (result.elements() == expected_elements || result.is_summed) return;
  throw Uncheckable(fmt::format(
      R"({} has {} in one config and {} in another; give it "check": "sum" if it holds partial sums, )"
      R"(or else give the task a "reference" or "check" function)",
      result.name, counted(expected_elements, "element"), result.elements()));
}

}  // namespace

KernelData::KernelData(const Task& task, int threads, const Deadline& deadline)
    : definition_(task.definition),
      threads_(threads),
      kernel_(task.kernel),
      other_cases_(kBytesOfOtherCases) {
  const std::vector<KernelArgument>& arguments = kernel_->arguments;
  for (size_t i = 0; i < arguments.size(); ++i) oracles_.push_back(oracle_for(*kernel_, i));
  require_comparable_neighbours();
  default_case_ = {.inputs = {arguments}, .answers = Answers(arguments.size())};
  try {
    std::vector<std::optional<std::string>> expected =
        expected_bytes(*kernel_, threads, [&] { deadline.check(); });
    for (size_t i = 0; i < arguments.size(); ++i) {
      deadline.check();
      default_case_.inputs.fills.push_back(fill_of(arguments[i], i));
      if (!expected[i]) continue;
      default_case_.answers[i] =
          oracles_[i] == Oracle::kNotation
              ? answer_from_notation(*kernel_, i, std::move(*expected[i]))
              : std::make_shared<ExpectedArray>(arguments, i, std::move(*expected[i]), kernel_->tolerance);
    }
  } catch (const InputError& error) {
    throw Uncheckable(error.what());
  }
}

bool KernelData::lacks(const TestCase& test, Oracle oracle) const {
  for (size_t i = 0; i < oracles_.size(); ++i) {
    if (oracles_[i] == oracle && !test.answers[i]) return true;
  }
  return false;
}

TestCase KernelData::case_of(const Config& config, const Deadline& deadline) {
  TestCase test = default_case_;
  if (std::ranges::any_of(kernel_->arguments, has_varying_shape)) {
    try {
      std::vector<KernelArgument> arguments =
          instantiate(*kernel_, kernel_->space->point_of(config).value()).arguments;
      if (const std::string shapes = telling_shapes(arguments);
          shapes != telling_shapes(kernel_->arguments)) {
        if (other_cases_.find(shapes) == nullptr) {
          test = case_with(arguments);
          follow_shapes_in_notation(config, test, deadline);
          learn(test);
        }
        test = *other_cases_.find(shapes);
      }
      test.inputs.arguments = std::move(arguments);
    } catch (const InputError& error) {
      throw Uncheckable(error.what());
    }
  }
  for (size_t i = 0; i < oracles_.size(); ++i) {
    if (truth_ && oracles_[i] == Oracle::kConfig) test.answers[i] = truth_->answers[i];
    if (test.answers[i]) require_comparable(test.inputs.arguments[i], test.answers[i]->elements());
  }
  return test;
}

TestCase KernelData::case_with(const std::vector<KernelArgument>& arguments) const {
  TestCase test = default_case_;
  test.inputs.arguments = arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (oracles_[i] == Oracle::kReferenceKernel) test.answers[i] = nullptr;
    if (arguments[i].elements() == kernel_->arguments[i].elements()) continue;
    test.inputs.fills[i] = fill_of(arguments[i], i);
    if (!is_expected_anew(arguments[i])) continue;
    KernelArgument filled = arguments[i];
    filled.fill = filled.expected;
    test.answers[i] =
        std::make_shared<ExpectedArray>(arguments, i, initial_bytes(filled), kernel_->tolerance);
  }
  return test;
}

// Index notation is compiled for the default's shapes, so the task is read again with this config as its
// default.
void KernelData::follow_shapes_in_notation(const Config& config, TestCase& test,
                                           const Deadline& deadline) const {
  if (!kernel_->reference) return;
  bool is_reshaped = false;
  bool keeps_places = true;  // as when only an array's end is padded
  for (const Tensor& tensor : kernel_->reference->tensors) {
    for (const KernelArgument& argument : test.inputs.arguments) {
      const bool is_same = tensor.name == name_before_call(argument.name) ||
                           (tensor.name == argument.name && !argument.is_summed);
      if (!is_same || tensor.shape == dims_of(argument.shape)) continue;
      is_reshaped = true;
      keeps_places &= std::equal(tensor.shape.begin() + 1, tensor.shape.end(), argument.shape.begin() + 1);
    }
  }
  if (!is_reshaped) return;
  std::shared_ptr<const UserKernel> reshaped;
  try {
    reshaped = make_task(Json(definition_).set("default", config)).kernel;
  } catch (const InputError& error) {
    if (keeps_places) return;
    throw Uncheckable(fmt::format("with the shapes of {}: {}; {}", knobs_text(config),
                                  telling_line(error.what()), error.hint()));
  }
  std::vector<std::optional<std::string>> expected =
      expected_bytes(*reshaped, threads_, [&] { deadline.check(); });
  for (size_t i = 0; i < oracles_.size(); ++i) {
    if (oracles_[i] == Oracle::kNotation)
      test.answers[i] = answer_from_notation(*reshaped, i, std::move(expected[i].value()));
  }
}

bool KernelData::is_like_default(const TestCase& test) const {
  return telling_shapes(test.inputs.arguments) == telling_shapes(kernel_->arguments);
}

void KernelData::learn(const TestCase& test) {
  if (!is_like_default(test)) {
    size_t bytes = 0;
    for (const KernelArgument& argument : test.inputs.arguments) bytes += argument.bytes();
    other_cases_.insert(telling_shapes(test.inputs.arguments), test, bytes);
    return;
  }
  for (size_t i = 0; i < oracles_.size(); ++i) {
    if (oracles_[i] == Oracle::kReferenceKernel) default_case_.answers[i] = test.answers[i];
  }
}

void KernelData::set_truth(Config config, const TestCase& test) {
  if (!truth_) truth_ = Truth{std::move(config), test.answers};
}

std::string KernelData::name_of_truth() const {
  const Space& space = *kernel_->space;
  const Config& config = truth_.value().config;
  return space.point_of(config) == space.default_point() ? "the default config"
                                                         : "the config " + knobs_text(config);
}

// So that the user hears of it before the first trial, and no default wins for want of rivals.
void KernelData::require_comparable_neighbours() const {
  const auto varies = [](const KernelArgument& each) { return each.is_result() && has_varying_shape(each); };
  if (std::ranges::none_of(kernel_->arguments, varies)) return;
  for (const Point& neighbour : kernel_->space->neighbours(kernel_->space->default_point())) {
    try {
      const std::vector<KernelArgument> arguments = instantiate(*kernel_, neighbour).arguments;
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (oracles_[i] == Oracle::kConfig || std::holds_alternative<DataFile>(arguments[i].expected))
          require_comparable(arguments[i], kernel_->arguments[i].elements());
      }
    } catch (const InputError&) {
      continue;  // its own trial will say why
    }
  }
}

std::string knobs_text(const Config& config) {
  std::vector<std::string> knobs;
  for (const auto& [name, value] : config.as_object()) knobs.push_back(name + "=" + value.dump());
  if (knobs.size() > kMostKnobsNamed) {
    knobs.resize(kMostKnobsNamed);
    knobs.emplace_back("...");
  }
  return printable(joined(knobs, ", "));
}

}  // namespace autotune
