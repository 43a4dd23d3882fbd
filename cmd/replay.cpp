#include "diagnose/replay.h"

#include "command.h"
#include "override_flags.h"
#include "support/console.h"
#include "support/interrupt.h"

namespace autotune {
namespace {

class ReplayCommand : public Command {
 public:
  Description describe() const override {
    return {"replay", "Build and run one trial of a log again, alone, and show all that it says",
            "autotune replay resnet50.log --line 17 --show source"};
  }

  void declare(Flags& flags) override {
    flags.text("log", "LOG", log_, "The log; - is standard input");
    flags.integer("--line", 1, line_, "The trial's line, counting from 1");
    flags.require("--line");
    flags.choice("--show", {"ir", "source", "ptx", "asm"}, listing_, "Also print its kernels in this form");
    declare_overrides(flags, overrides_);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    LoggedTrial logged = find_trial(log_, line_.value());
    const std::string listing = listing_of(logged, listing_named(listing_));
    // First, as this much is of use even if the device is broken.
    if (!json_)
      print_result(heading_of(logged) + (listing.empty() ? "" : "\n" + listing) +
                   outcome_text("logged", logged.trial));

    overrides_.require_trust(logged.task, log_);
    for (const std::string& note : overrides_.notes(logged.options, log_)) print_note(note + "\n");
    overrides_.apply_to(logged.options, log_);
    catch_interrupts();
    const TrialRecord fresh = run_again(logged, real_context());
    Json json = Json::object({{"line", logged.line},
                              {"name", logged.trial.name},
                              {"task", logged.trial.task},
                              {"config", logged.trial.config},
                              {"logged", outcome_json(logged.trial)},
                              {"fresh", outcome_json(fresh)}});
    if (!listing.empty()) json.set("listing", listing);
    print_result(json_ ? json.pretty() + "\n" : outcome_text("now", fresh));
    return std::holds_alternative<Timing>(fresh.outcome) ? kExitDone : kExitIncomplete;
  }

 private:
  std::string log_;
  std::optional<int64_t> line_;
  std::string listing_;
  Overrides overrides_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace autotune
