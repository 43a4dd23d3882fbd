#include "command.h"
#include "override_flags.h"
#include "support/interrupt.h"
#include "tune/tune.h"

namespace autotune {
namespace {

class ResumeCommand : public Command {
 public:
  Description describe() const override {
    return {"resume", "Finish an interrupted run, or tune further, from its log alone",
            "autotune resume resnet50.log --time 5m"};
  }

  void declare(Flags& flags) override {
    flags.text("log", "LOG", log_, "The log of the run");
    flags.duration("--time", budget_.time, "Tune for this much longer, such as 90s or 5m");
    flags.integer("--trials", 1, budget_.trials,
                  "Run this many more trials (with neither limit: finish what the last run left)");
    flags.choice("--device", {"local"}, device_, "Where to measure");
    declare_overrides(flags, overrides_);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    catch_interrupts();
    return resume(log_, budget_, real_surroundings(), results_printer(json_), overrides_);
  }

 private:
  std::string log_;
  std::string device_;
  Overrides overrides_;
  Budget budget_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> resume_command() { return std::make_unique<ResumeCommand>(); }

}  // namespace autotune
