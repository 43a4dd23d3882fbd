#include "diagnose/checkup.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/llvm_version.h"
#include "measure/kernel_planner.h"
#include "measure/planner.h"
#include "search/boosted_trees.h"
#include "support/text.h"
#include "support/version.h"

namespace autotune {
namespace {

using Status = Finding::Status;

constexpr int kMostDevices = 64;

std::string_view name_of(Status status) {
  return status == Status::kWorks ? "works" : status == Status::kAbsent ? "absent" : "broken";
}

std::string compiler_for(const Target& device) {
  if (device.kind == TargetKind::kCpu) return fmt::format("LLVM {}", llvm_version());
  return device.kind == TargetKind::kCuda ? nvrtc_name(cuda_options_for(device)) : "its driver";
}

// Starting a measurer runs the probe.
Finding examine(const MeasureOptions& options, const Surroundings& surroundings) {
  Finding finding{.name = options.c_compiler.empty() ? to_string(options.target) : "c",
                  .compiler = options.c_compiler};
  const Seconds began = surroundings.now();
  try {
    const Target device = surroundings.start_measurer(options)->target();
    if (options.c_compiler.empty()) {
      finding.device = device;
      finding.compiler = compiler_for(device);
    }
  } catch (const SetupError& error) {
    finding.status = Status::kBroken;
    finding.error = error;
  }
  finding.seconds = surroundings.now() - began;
  return finding;
}

void examine_devices(TargetChoice choice, const Surroundings& surroundings, Checkup& checkup) {
  for (; choice.index < kMostDevices; ++choice.index) {
    Finding finding = examine({.target = choice}, surroundings);
    const bool opened = !finding.error || finding.error->stage() != SetupStage::kStart;
    if (!opened) finding.status = Status::kAbsent;
    if (opened || choice.index == 0) checkup.findings.push_back(std::move(finding));
    if (!opened) return;
  }
}

std::string bytes(int64_t count) { return format_bytes(static_cast<double>(count)); }

std::string limits_of(const Target& device) {
  if (device.kind == TargetKind::kCpu) {
    return fmt::format("{}, {} threads, caches of {}, {} and {}, {} of memory", name_of(device.isa),
                       device.threads, bytes(device.l1_bytes), bytes(device.l2_bytes),
                       bytes(device.last_level_bytes), bytes(device.memory_bytes));
  }
  const GpuLimits& gpu = device.gpu;
  const std::string cuda =
      device.kind == TargetKind::kCuda
          ? fmt::format("sm_{}, a driver of CUDA {}, ", gpu.architecture, gpu.driver_release)
          : "";
  return fmt::format("{}{} units, {} threads and {} shared in a block, {} of memory", cuda, gpu.units,
                     gpu.max_threads, bytes(gpu.shared_bytes), bytes(device.memory_bytes));
}

}  // namespace

bool Checkup::has_broken() const {
  return std::ranges::find(findings, Status::kBroken, &Finding::status) != findings.end();
}

Checkup check_up(const MeasureOptions& options, bool only_its_target, const Surroundings& surroundings) {
  Checkup checkup{{examine({.target = only_its_target ? options.target : TargetChoice()}, surroundings)}};
  const bool compiler_named = !options.c_compiler.empty();
  if (compiler_named || !only_its_target) {
    Finding& compiler = checkup.findings.emplace_back(
        examine({.c_compiler = compiler_named ? options.c_compiler : kUsualCompiler}, surroundings));
    if (compiler.error && !compiler_named) compiler.status = Status::kAbsent;
  }
  if (only_its_target) return checkup;
  examine_devices({.kind = TargetKind::kCuda}, surroundings, checkup);
  examine_devices({.kind = TargetKind::kOpenCl, .opencl_library = options.target.opencl_library},
                  surroundings, checkup);
  return checkup;
}

std::string to_text(const Checkup& checkup) {
  std::string text =
      fmt::format("autotune {}, with LLVM {} and XGBoost {}\n", version(), llvm_version(), xgboost_version());
  for (const Finding& finding : checkup.findings) {
    text += fmt::format("\n{}: {}\n", finding.name, name_of(finding.status));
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
