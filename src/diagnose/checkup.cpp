#include "diagnose/checkup.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/llvm_version.h"
#include "compile/planner.h"
#include "measure/kernel_planner.h"
#include "search/boosted_trees.h"
#include "support/text.h"
#include "support/version.h"
#include "target/presets.h"

namespace autotune {
namespace {

using Status = Finding::Status;

std::string_view name_of(Status status) {
  return status == Status::kWorks ? "works" : status == Status::kAbsent ? "absent" : "broken";
}

std::string compiler_for(const Target& device) {
  if (device.kind == TargetKind::kCpu) return fmt::format("LLVM {}", llvm_version());
  return device.kind == TargetKind::kCuda ? nvrtc_name(cuda_options_for(device)) : "its driver";
}

bool has_opened(const Finding& finding) {
  return !finding.error || finding.error->stage() != SetupStage::kStart;
}

// Starting a measurer runs the probe.
Finding examine(const MeasureOptions& options, const TuneContext& context) {
  Finding finding{.name = options.c_compiler.empty() ? to_string(options.target) : "c",
                  .place = options.devices.has_remote() ? options.devices.names.front() : "",
                  .compiler = options.c_compiler};
  const Seconds began = context.now();
  try {
    const Target device = context.start_measurer(options)->target();
    if (options.c_compiler.empty()) {
      finding.device = device;
      finding.compiler = compiler_for(device);
    } else {
      finding.compiler = c_compiler_for(device, options.c_compiler);
    }
  } catch (const SetupError& error) {
    finding.status = Status::kBroken;
    finding.error = error;
  }
  finding.seconds = context.now() - began;
  return finding;
}

void examine_devices(MeasureOptions options, const TuneContext& context, Checkup& checkup) {
  for (; options.target.index < kMostDevices; ++options.target.index) {
    Finding finding = examine(options, context);
    const bool opened = has_opened(finding);
    if (!opened) finding.status = Status::kAbsent;
    if (opened || options.target.index == 0) checkup.findings.push_back(std::move(finding));
    if (!opened) return;
  }
}

void examine_machine(const MeasureOptions& options, bool only_its_target, const TuneContext& context,
                     Checkup& checkup) {
  const auto on = [&](TargetChoice target, std::string c_compiler = {}) {
    return MeasureOptions{
        .target = std::move(target), .c_compiler = std::move(c_compiler), .devices = options.devices};
  };
  TargetChoice first = only_its_target ? options.target : TargetChoice();
  const std::vector<int32_t> more_indices = std::exchange(first.more_indices, {});
  checkup.findings.push_back(examine(on(first), context));
  if (options.devices.has_remote() && !has_opened(checkup.findings.back())) return;
  for (const int32_t index : more_indices) {
    first.index = index;
    checkup.findings.push_back(examine(on(first), context));
  }
  const bool compiler_named = !options.c_compiler.empty();
  if (compiler_named || !only_its_target) {
    Finding& compiler = checkup.findings.emplace_back(
        examine(on({}, compiler_named ? options.c_compiler : kUsualCompiler), context));
    if (compiler.error && !compiler_named) compiler.status = Status::kAbsent;
  }
  if (only_its_target) return;
  examine_devices(on({.kind = TargetKind::kCuda}), context, checkup);
  examine_devices(on({.kind = TargetKind::kOpenCl, .opencl_library = options.target.opencl_library}), context,
                  checkup);
}

}  // namespace

bool Checkup::has_broken() const {
  return std::ranges::find(findings, Status::kBroken, &Finding::status) != findings.end();
}

Checkup check_up(const MeasureOptions& options, bool only_its_target, const TuneContext& context) {
  Checkup checkup;
  for (const std::string& name :
       options.devices.names.empty() ? std::vector<std::string>{"local"} : options.devices.names) {
    MeasureOptions one = options;
    one.devices.names = {name};
    one.devices.slurm_count.reset();
    examine_machine(one, only_its_target, context, checkup);
  }
  return checkup;
}

std::string to_text(const Checkup& checkup) {
  std::string text =
      fmt::format("autotune {}, with LLVM {} and XGBoost {}\n", version(), llvm_version(), xgboost_version());
  for (const Finding& finding : checkup.findings) {
    text +=
        fmt::format("\n{}{}: {}\n", finding.name,
                    finding.place.empty() ? "" : " on " + printable(finding.place), name_of(finding.status));
    if (finding.device)
      text += fmt::format("  {}\n  {}\n", printable(finding.device->model), limits_of(*finding.device));
    text += finding.error ? fmt::format("  {}\n  hint: {}\n", finding.error->what(), finding.error->hint())
                          : fmt::format("  compiled a kernel with {}, ran it and checked it in {}\n",
                                        printable(finding.compiler), format_seconds(finding.seconds));
  }
  return text;
}

Json to_json(const Checkup& checkup) {
  Json targets = Json::array();
  for (const Finding& finding : checkup.findings) {
    Json entry = Json::object(
        {{"target", finding.name}, {"status", name_of(finding.status)}, {"seconds", finding.seconds}});
    if (!finding.place.empty()) entry.set("on", finding.place);
    if (finding.device) entry.set("device", to_json(*finding.device));
    if (finding.error) {
      entry.set("stage", name_of(finding.error->stage())).set("message", std::string(finding.error->what()));
      entry.set("hint", finding.error->hint());
    } else {
      entry.set("compiler", finding.compiler);
    }
    targets.push_back(std::move(entry));
  }
  const Json versions =
      Json::object({{"autotune", version()}, {"llvm", llvm_version()}, {"xgboost", xgboost_version()}});
  return Json::object({{"versions", versions}, {"targets", std::move(targets)}});
}

}  // namespace autotune
