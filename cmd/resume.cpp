#include <fmt/core.h>

#include <filesystem>

#include "command.h"
#include "demand_flags.h"
#include "log/redirection.h"
#include "override_flags.h"
#include "support/console.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "tune/tune.h"
#include "workload/tvm_tasks.h"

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
    flags.text("--target", "TARGET", target_,
               "Tune the log's tasks for this target (default: the logged run's, or cpu for a log of TVM's)");
    declare_demands(flags, overrides_.demands);
    declare_overrides(flags, overrides_);
    flags.force(force_);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    const TuneContext context = real_context();
    context.hold_to(budget_.time);
    if (!target_.empty()) overrides_.target = parse_target(target_);
    log_ = keep_console_out_of(log_);
    const std::optional<RecoveredTasks> recovered = recover_tvm_tasks(log_);
    catch_interrupts();
    if (recovered) return tune_beside(*recovered, context);
    return resume(log_, budget_, context, results_printer(json_), overrides_);
  }

 private:
  int tune_beside(const RecoveredTasks& recovered, const TuneContext& context) const {
    const std::string log =
        keep_console_out_of(std::filesystem::path(log_).replace_extension(".autotune.log"));
    print_note(recovered.remarks());
    if (recovered.workload.tasks.empty()) {
      throw InputError(log_ + ": no task can be recovered from this log of TVM's",
                       "tune the model itself: autotune tune MODEL.onnx");
    }
    TuneRequest request{.workload = recovered.workload,
                        .origin = log_,
                        .log = log,
                        .options = {.budget = budget_},
                        .force = force_,
                        .demands = overrides_.demands};
    overrides_.apply_to(request.options, log_);
    print_note(fmt::format("{} is TVM's and stays as it is. Its tasks are tuned into {}, for {}\n",
                           printable(log_), printable(request.log),
                           target_.empty() ? "this CPU; --target names a GPU" : printable(target_)));
    return tune(request, context, results_printer(json_));
  }

  std::string log_;
  std::string target_;
  Overrides overrides_;
  Budget budget_;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> resume_command() { return std::make_unique<ResumeCommand>(); }

}  // namespace autotune
