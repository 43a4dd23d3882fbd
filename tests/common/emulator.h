// Runs plans for AArch64 under qemu, on a CPU with every feature.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/temp_dir.h"
#include "compile/planner.h"
#include "ir/reference.h"
#include "plan/wire.h"
#include "support/process.h"

namespace autotune {

class ArmEmulator {
 public:
  // Null if qemu or the cross-compiler is not installed.
  static const ArmEmulator* find() {
    static const bool is_installed =
        !output_of(
             {"sh", "-c", "command -v qemu-aarch64 >/dev/null && command -v aarch64-linux-gnu-gcc || true"})
             .empty();
    if (!is_installed) return nullptr;
    static const ArmEmulator emulator;
    return &emulator;
  }

  // `contents` are by position. Buffers that have none, and no value of their own, start as poison.
  std::string run(const Plan& plan, const std::map<int32_t, std::string>& contents, int32_t output) const {
    std::string input;
    const auto put = [&](auto number) { wire::put(input, static_cast<int64_t>(number)); };
    const auto put_bytes = [&](const std::string& bytes) {
      put(bytes.size());
      input += bytes;
    };
    put(plan.buffers.size());
    for (int32_t i = 0; i < std::ssize(plan.buffers); ++i) {
      const Buffer& buffer = plan.buffers[i];
      put_bytes(contents.contains(i) ? contents.at(i)
                : buffer.contents == Contents::kInline
                    ? buffer.value
                    : std::string(buffer.bytes, static_cast<char>(kPoisonByte)));
    }
    put(plan.setup.size() + plan.call.size());
    for (const std::vector<Launch>* launches : {&plan.setup, &plan.call}) {
      for (const Launch& launch : *launches) {
        put_bytes(launch.image);
        put(launch.entry_offset);
        put(launch.items);
        put(launch.scratch_bytes);
        put(launch.arguments.size());
        for (const int32_t argument : launch.arguments) put(argument);
      }
    }
    put(output);
    return output_of({"qemu-aarch64", "-cpu", "max", folder_.file("run")}, input);
  }

  // As the function of this name does on a device.
  Elements run_on_values(Planner& planner, const Compute& compute, const Program& program,
                         const TensorValues& arguments, const SizeValues& sizes) const {
    const Binary binary = planner.plan(compute, program, {}, {sizes});
    std::map<int32_t, std::string> contents;
    for (int32_t id = 0; id < std::ssize(compute.tensors); ++id) {
      if (compute.tensors[id].is_argument()) contents[id] = *arguments[id].bytes();
    }
    const TensorId output = compute.stages.back().output;
    return {compute.tensors[output].dtype,
            run(sizes.empty() ? binary.plan : binary.plan_at(0), contents, output)};
  }

 private:
  ArmEmulator() {
    output_of({"aarch64-linux-gnu-gcc", "-static", "-o", folder_.file("run"),
               std::string(AUTOTUNE_SOURCE_DIR) + "/tests/common/emulated/run_launches.c"});
  }

  static std::string output_of(const std::vector<std::string>& command, const std::string& input = {}) {
    constexpr Seconds kPatience = 10;
    Process process(command);
    process.send(input);
    while (!process.hung_up()) process.exchange(kPatience);
    const Exit exit = process.stop(kPatience);
    expect(exit.status == 0 && exit.signal == 0, process.with_errors(command[0] + " " + exit.describe()));
    return std::move(process.output());
  }

  TempDir folder_;
};

}  // namespace autotune
