#include "measure/kernel_trial.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "task/kernel_instance.h"

namespace autotune {
namespace {

using KernelRole = KernelArgument::Role;

constexpr const char* kUnwritten = " is unwritten or made from unwritten memory";
constexpr const char* kIfUnwrittenIsMeant = "if that is meant, make its role inout or scratch";
// It has outlasted a run, so it should not be the first to make room.
constexpr int64_t kMembersOfLoggedGroup = 2;

}  // namespace

KernelTrial::KernelTrial(const Task& task, KernelData& data, Config config, TrialRequest request,
                         WorkerLink& link, UserFunctions& functions, const Deadline& deadline)
    : task_(task),
      data_(data),
      config_(std::move(config)),
      request_(std::move(request)),
      link_(link),
      functions_(functions),
      deadline_(deadline),
      test_(functions.complete_case(task, config_, deadline)) {}

KernelCall KernelTrial::call_with(const KernelInputs& inputs) const {
  KernelCall call(request_, inputs);
  for (size_t i = 0; i < arguments(); ++i) {
    if (test_.answers[i]) call.set_poison(i, test_.answers[i]->poison());
  }
  return call;
}

std::optional<KernelCall> KernelTrial::checked_by_device() const {
  if (task_.kernel->check || data_.lacks(test_, Oracle::kConfig)) return std::nullopt;
  KernelCall call = call_with(test_.inputs);
  for (size_t i = 0; i < arguments(); ++i) {
    if (!test_.answers[i]) continue;
    if (!test_.answers[i]->suits_device()) return std::nullopt;
    test_.answers[i]->add_check(call, argument(i));
  }
  return call;
}

KernelOutputs KernelTrial::outputs_of(const KernelCall& call) const {
  KernelOutputs outputs(arguments());
  for (size_t i = 0; i < arguments(); ++i) {
    if (argument(i).is_result() ||
        (argument(i).role == KernelRole::kScratch && takes(task_.kernel->check, i)))
      outputs[i] = call.fetch(i, link_, deadline_);
  }
  return outputs;
}

KernelOutputs KernelTrial::call_once(bool with_other_poison) const {
  KernelCall call = call_with(test_.inputs);
  for (size_t i = 0; with_other_poison && i < arguments(); ++i) {
    if (data_.oracle_of(i) == Oracle::kConfig && is_integer(argument(i).dtype))
      call.set_poison(i, ~(test_.answers[i] ? test_.answers[i]->poison() : kIntegerPoisonByte));
  }
  call.untimed().run(link_, deadline_);
  return outputs_of(call);
}

std::string_view KernelTrial::perturbed_result(size_t argument, size_t round) {
  while (perturbed_.size() <= round) {
    const std::optional<KernelInputs> inputs = perturbed(test_.inputs, perturbed_.size());
    KernelOutputs& outputs = perturbed_.emplace_back(arguments());
    if (!inputs) continue;
    try {
      KernelCall call = call_with(*inputs);
      call.untimed().run(link_, deadline_);
      outputs = outputs_of(call);
    } catch (const DeviceFailed&) {
      continue;  // the user never promised that it takes such inputs
    }
  }
  return perturbed_[round][argument];
}

bool KernelTrial::send_ahead(const std::string& tag) {
  const std::optional<KernelCall> call = checked_by_device();
  if (call) call->send_ahead(link_, deadline_, tag);
  return call.has_value();
}

Done KernelTrial::attempt(const std::string& tag) {
  if (data_.lacks(test_, Oracle::kConfig)) propose_truth();
  Done done = run_and_check(tag);
  if (!makes_truth_ || first_mistake_) return done;
  data_.set_truth(config_, test_);
  if (has_idle_truth_) {
    done.printed += done.printed.empty() ? "" : "; ";
    done.printed +=
        "its results are all zeros or unchanged, so a config that does nothing would pass; give a "
        "\"reference\"";
  }
  return done;
}

void KernelTrial::propose_truth() {
  const KernelOutputs first = call_once();
  const KernelOutputs again =
      has_integer_output(test_.inputs.arguments) ? call_once(true) : KernelOutputs(arguments());
  for (size_t i = 0; i < arguments(); ++i) {
    if (data_.oracle_of(i) != Oracle::kConfig) continue;
    if (const std::optional<std::string> element = first_unwritten(argument(i), first[i], again[i]))
      reject({*element + kUnwritten, kIfUnwrittenIsMeant});
  }
  const Answers own = as_answers(first);
  for (size_t i = 0; i < arguments(); ++i) {
    if (own[i]) test_.answers[i] = own[i];
  }
  makes_truth_ = true;
  has_idle_truth_ = is_idle(first);
}

Done KernelTrial::run_and_check(const std::string& tag) {
  if (const std::optional<KernelCall> call = device_has_objected_ ? std::nullopt : checked_by_device()) {
    try {
      return call->run(link_, deadline_, tag);
    } catch (const DeviceFailed& failed) {
      if (failed.fault.kind != FaultKind::kWrongAnswer) throw;
      device_has_objected_ = true;
      take_second_look(failed.fault);
    }
  }
  require_right_first_call();
  const KernelCall timed = call_with(test_.inputs);
  Done done = timed.run(link_, deadline_);
  if (const std::optional<Mistake> mistake = mistake_in(outputs_of(timed)))
    reject({"right at first, but after the timed calls " + mistake->message});
  return done;
}

// Returns only if rounding explains what the device has found.
void KernelTrial::take_second_look(const Fault& fault) {
  try {
    require_right_first_call();
    if (!checked_by_device()) return;
  } catch (const std::exception&) {
    // Whatever else has come between, the wrong answer is reported first. The next wait meets it again.
    if (first_mistake_) throw;
  }
  std::string message = fault.message;
  for (size_t i = 0; i < arguments(); ++i) {
    if (has(" " + fault.message, " " + argument(i).name + "[")) message += source_of(i);
  }
  reject({message});
}

void KernelTrial::require_right_first_call() {
  // With other poison, an integer that is unwritten shows as a difference between two attempts.
  KernelOutputs outputs = call_once(!dissenting_.empty());
  std::optional<Mistake> mistake = mistake_in(outputs);
  if (!mistake) return;
  if (mistake->against_config) dissenting_.push_back(std::move(outputs));
  reject(std::move(*mistake));
}

void KernelTrial::reject(Mistake mistake) {
  const Fault fault{FaultKind::kWrongAnswer, mistake.message};
  if (!first_mistake_) first_mistake_ = std::move(mistake);
  throw DeviceFailed(fault);
}

std::optional<KernelTrial::Mistake> KernelTrial::mistake_in(const KernelOutputs& outputs) {
  if (outputs == passed_) return std::nullopt;
  // A check such as `error > limit` would let a NaN pass.
  for (size_t i = 0; i < arguments(); ++i) {
    const std::optional<std::string> element = first_unwritten(argument(i), outputs[i]);
    if (!element) continue;
    const bool may_be_meant =
        !test_.answers[i] || argument(i).is_summed || data_.oracle_of(i) == Oracle::kConfig;
    return Mistake{*element + kUnwritten, may_be_meant ? kIfUnwrittenIsMeant : ""};
  }
  const auto first_mismatch = [&](bool with_config) -> std::optional<Mistake> {
    for (size_t i = 0; i < arguments(); ++i) {
      if (!test_.answers[i] || (data_.oracle_of(i) == Oracle::kConfig) != with_config) continue;
      if (const std::optional<std::string> message = mismatch(*test_.answers[i], i, outputs)) {
        // A byte may equal the poison by chance.
        if (has(*message, kUnwritten) && size_of(argument(i).dtype) > 1) return Mistake{*message};
        return Mistake{*message + source_of(i), advice_on(i, outputs), with_config && !makes_truth_};
      }
    }
    return std::nullopt;
  };
  // What the user has given speaks first, since another config may be wrong itself.
  if (std::optional<Mistake> mistake = first_mismatch(false)) return mistake;
  if (task_.kernel->check) {
    if (auto objection = functions_.run_check(task_, config_, test_.inputs, outputs, deadline_))
      return Mistake{std::move(*objection)};
  }
  if (std::optional<Mistake> mistake = first_mismatch(true)) return mistake;
  passed_ = outputs;
  return std::nullopt;
}

std::optional<std::string> KernelTrial::mismatch(ExpectedArray& expected, size_t position,
                                                 const KernelOutputs& outputs) {
  return expected.mistake_in(argument(position), outputs[position],
                             [&](size_t round) { return perturbed_result(position, round); });
}

std::string KernelTrial::source_of(size_t position) const {
  if (data_.oracle_of(position) != Oracle::kConfig) return {};
  return makes_truth_ ? ", as its own first call left it"
                      : fmt::format(", as {} left it", data_.name_of_truth());
}

std::string KernelTrial::advice_on(size_t position, const KernelOutputs& outputs) {
  const KernelArgument& result = argument(position);
  const Oracle oracle = data_.oracle_of(position);
  for (size_t i = 0; i < arguments() && (oracle == Oracle::kConfig || oracle == Oracle::kExpected); ++i) {
    if (argument(i).role == KernelRole::kInput && argument(i).shape != task_.kernel->arguments[i].shape) {
      return fmt::format("if the shape of {} changes the answer, give a \"reference\" or a \"check\"",
                         argument(i).name);
    }
  }
  if (test_.answers[position]->may_be_rounded(outputs[position]))
    return fmt::format(
        R"(if that is only the rounding of terms as large as {}'s largest elements, set "tolerance")",
        result.name);
  if (oracle != Oracle::kConfig && oracle != Oracle::kReferenceKernel) return {};
  if (is_idle(outputs)) return "this config's results are all zeros or unchanged";
  if (!result.is_summed && test_.answers[position]->has_sum_of(test_.inputs.arguments, outputs[position]))
    return fmt::format(R"(if only the sum of {} matters, which agrees, give it "check": "sum")", result.name);
  bool others_are_right = false;
  for (size_t i = 0; i < arguments(); ++i) {
    if (i == position || !argument(i).is_result()) continue;
    if (!test_.answers[i] || !mismatch(*test_.answers[i], i, outputs)) {
      others_are_right = true;
    } else if (argument(i).role == KernelRole::kOutput) {
      return {};
    }
  }
  if (!others_are_right || (result.role != KernelRole::kInout && oracle != Oracle::kConfig)) return {};
  return fmt::format(R"(if {} is only working memory, give it "role": "scratch")", result.name);
}

bool KernelTrial::is_idle(const KernelOutputs& outputs) const {
  for (size_t i = 0; i < arguments(); ++i) {
    const std::optional<HostArray>& fill = test_.inputs.fills[i];
    if (argument(i).is_result() && outputs[i].find_first_not_of('\0') != std::string::npos &&
        (!fill || outputs[i] != *fill->bytes))
      return false;
  }
  return true;
}

void KernelTrial::explain(Failure& wrong) const {
  if (!first_mistake_) return;
  wrong.against_config = first_mistake_->against_config;
  if (!first_mistake_->advice.empty()) wrong.message += "; " + first_mistake_->advice;
}

Answers KernelTrial::as_answers(const KernelOutputs& outputs) const {
  Answers answers(arguments());
  for (size_t i = 0; i < arguments(); ++i) {
    if (data_.oracle_of(i) != Oracle::kConfig) continue;
    answers[i] =
        std::make_shared<ExpectedArray>(test_.inputs.arguments, i, outputs[i], task_.kernel->tolerance);
  }
  return answers;
}

bool KernelTrial::agrees(const Answers& answers, const KernelOutputs& outputs) {
  for (size_t i = 0; i < arguments(); ++i) {
    if (answers[i] && mismatch(*answers[i], i, outputs)) return false;
  }
  return true;
}

// Configs that do nothing form a group like any other. Zeros may be the right answer, and a majority only
// keeps the task from having a winner until the user gives a reference: it never wins itself.
std::optional<Config> KernelTrial::join_dissenters() {
  if (dissenting_.size() < 2 || !agrees(as_answers(dissenting_.front()), dissenting_.back()))
    return std::nullopt;
  // A copy, since another device may add one while this waits.
  for (const Dissent::Group& group : std::vector(data_.dissent().groups())) {
    if (!agrees(group.answers, dissenting_.front())) continue;
    data_.dissent().add_member(group.founder);
    return group.founder;
  }
  add_group(dissenting_.front(), 1);
  return config_;
}

void KernelTrial::found_group() { add_group(call_once(), kMembersOfLoggedGroup); }

void KernelTrial::add_group(const KernelOutputs& outputs, int64_t members) {
  size_t bytes = 0;
  for (const std::string& output : outputs) bytes += output.size();
  data_.dissent().add({config_, as_answers(outputs), members}, bytes);
}

}  // namespace autotune
