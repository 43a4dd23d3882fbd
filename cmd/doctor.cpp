#include "command.h"
#include "device_flags.h"
#include "diagnose/checkup.h"
#include "support/console.h"
#include "support/interrupt.h"
#include "target_flags.h"

namespace autotune {
namespace {

class DoctorCommand : public Command {
 public:
  Description describe() const override {
    return {"doctor", "List the targets, and prove that a kernel compiles, runs and is right on each",
            "autotune doctor"};
  }

  void declare(Flags& flags) override {
    flags.text("--target", "TARGET", target_,
               "Check only cpu, cuda[:INDEX] or opencl[:INDEX], which must then work");
    declare_devices(flags, options_.devices);
    flags.text("--cc", "PROGRAM", options_.c_compiler,
               "The compiler of C kernels, which must then work (default: cc)");
    declare_opencl_library(flags, opencl_library_);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    if (!target_.empty()) options_.target = parse_target(target_);
    require_real_device(options_.target);
    validate(options_.devices);
    options_.target.opencl_library = opencl_library_;
    catch_interrupts();
    const Checkup checkup = check_up(options_, !target_.empty(), real_context());
    print_result(json_ ? to_json(checkup).pretty() + "\n" : to_text(checkup));
    return checkup.has_broken() ? kExitEnvironment : kExitDone;
  }

 private:
  std::string target_;
  std::string opencl_library_;
  MeasureOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace autotune
