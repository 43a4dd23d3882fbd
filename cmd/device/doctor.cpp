// The device-only build has no compiler to prove anything with, so its doctor only lists.
#include <fmt/core.h>

#include "../command.h"
#include "../target_flags.h"
#include "support/console.h"
#include "support/error.h"
#include "support/text.h"
#include "support/version.h"
#include "worker/frame.h"
#include "worker/survey.h"

namespace autotune {
namespace {

class DoctorCommand : public Command {
 public:
  Description describe() const override {
    return {"doctor", "List this machine's targets; the host's \"doctor --device\" also tests them",
            "autotune doctor"};
  }

  void declare(Flags& flags) override {
    declare_opencl_library(flags, opencl_library_);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    std::string text =
        fmt::format("autotune {}, device only, with protocol version {}\n", version(), kProtocolVersion);
    Json targets = Json::array();
    for (const auto& [name, device, absence] : survey_devices(opencl_library_)) {
      Json entry = Json::object({{"target", name}, {"status", device ? "present" : "absent"}});
      device ? entry.set("device", to_json(*device)) : entry.set("message", absence);
      targets.push_back(std::move(entry));
      text += device ? fmt::format("\n{}: present\n  {}\n  {}\n", name, printable(device->model),
                                   limits_of(*device))
                     : fmt::format("\n{}: absent\n  {}\n", name, printable(absence));
    }
    const Json versions = Json::object({{"autotune", version()}, {"protocol", kProtocolVersion}});
    print_result(json_ ? Json::object({{"versions", versions}, {"targets", targets}}).pretty() + "\n" : text);
    return kExitDone;
  }

 private:
  std::string opencl_library_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace autotune
