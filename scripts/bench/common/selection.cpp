#include "common/selection.h"

#include <fmt/core.h>

#include "ir/reference.h"
#include "support/error.h"
#include "target/host.h"
#include "worker/compare.h"

namespace autotune::bench {

ReferenceOutputs::ReferenceOutputs(const Task& task) {
  const Compute& compute = task.compute;
  const TensorId output = compute.stages.back().output;
  values_ = evaluate_reference(compute, test_arguments(compute), usable_threads())[output].floats();
  const Tolerance tolerance = tolerance_for(compute, output, values_);
  check_ = {.absolute = tolerance.absolute,
            .relative = tolerance.relative,
            .shape = fixed(compute.tensors[output].shape)};
}

std::optional<std::string> ReferenceOutputs::mistake_of(Contender& contender, float slack) const {
  const std::vector<float> found = contender.output();
  contender.rest();
  Check check = check_;
  check.absolute *= slack;
  check.relative *= slack;
  const std::optional<WrongElement> wrong = first_wrong_element(found, values_, check);
  if (!wrong) return std::nullopt;
  return describe(*wrong, "output", check);
}

bool Selection::offer(Peer peer) {
  std::optional<std::string> mistake;
  try {
    mistake = reference_.mistake_of(*peer.kernel, slack_);
  } catch (const EnvironmentError& refusal) {
    mistake = refusal.what();
  }
  if (mistake) {
    fmt::print(stderr, "bench: leaving out {}: {}\n", peer.description, *mistake);
    has_dropped_one_ = true;
    return false;
  }
  if (leader_) {
    const std::vector<Score> scores = race({{leader_->kernel.get(), peer.kernel.get()}}, cache_, pace_);
    if (scores[0].seconds <= scores[1].seconds) return false;
  }
  leader_ = std::move(peer);
  return true;
}

std::optional<Peer> Selection::take_winner() {
  if (!leader_ && has_dropped_one_) throw Error(kExitIncomplete, "no candidate gave the right answer", "");
  return std::exchange(leader_, std::nullopt);
}

}  // namespace autotune::bench
