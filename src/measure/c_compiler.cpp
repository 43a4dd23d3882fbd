#include "measure/c_compiler.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "codegen/nvrtc.h"
#include "measure/deadline.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"
#include "target/chip.h"
#include "target/host.h"

namespace autotune {
namespace {

// A limit on the output of a runaway compiler.
constexpr size_t kLongestMessage = 1 << 20;
// A dying process closes its streams a moment before it can be waited for.
constexpr Seconds kTimeForCompilerToDie = 5;
constexpr int kCannotStart = 127;

// The keeper's exit status, which says what its output is.
enum Verdict : uint8_t { kLibrary, kRefusal, kTrouble, kAbsent = kCannotStart };

struct Product {
  Verdict verdict = kTrouble;
  std::string bytes;
};

// Both its streams go to its output, since a Process keeps only the end of the other.
int become(const std::vector<std::string>& command) {
  dup2(STDOUT_FILENO, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  write_all(STDERR_FILENO, "it cannot be started: " + errno_text());
  return kCannotStart;
}

bool caller_is_gone() {
  pollfd input{STDIN_FILENO, POLLRDHUP, 0};
  return poll(&input, 1, 0) > 0;
}

// Afterwards none of its processes is left, so none can make another file.
Exit run_to_end(const std::vector<std::string>& command, std::string& said) {
  Process compiler([&] { return become(command); });
  const pid_t group = compiler.pid();
  while (!compiler.hung_up() && !caller_is_gone()) {
    compiler.exchange(Deadline::kTick);
    if (compiler.output().size() > kLongestMessage) compiler.output().resize(kLongestMessage);
  }
  said = trimmed(compiler.output());
  const Exit exit = compiler.stop(compiler.hung_up() ? kTimeForCompilerToDie : 0);
  while (waitpid(-group, nullptr, 0) > 0) {
  }
  return exit;
}

// How GCC, its linker and Clang say that one of their processes was killed from outside.
bool lost_a_pass(std::string_view said) {
  const std::string_view signs[] = {
      "Killed signal terminated program",  "Terminated signal terminated program",
      "terminated with signal 9",          "terminated with signal 15",
      "unable to execute command: Killed", "unable to execute command: Terminated"};
  return std::ranges::any_of(
      signs, [&](std::string_view sign) { return said.find(sign) != std::string_view::npos; });
}

Product compile_in_folder(const std::string& compiler, const std::string& source,
                          const std::vector<std::string>& options) {
  const TemporaryFolder folder("the C compiler");
  setenv("TMPDIR", folder.path().c_str(), 1);  // so that the compiler's own files go with it
  const std::string input = folder.path() + "/kernel.c";
  const std::string output = folder.path() + "/kernel.so";
  if (!write_all(Descriptor(creat(input.c_str(), 0600)).get(), source))
    throw EnvironmentError(fmt::format("cannot write {}: {}", input, errno_text()));
  // -Bsymbolic: the kernel's own functions win over namesakes in the C library.
  std::vector<std::string> command = {compiler,         "-O3", "-fPIC", "-shared", "-pipe", "-Wl,-z,defs",
                                      "-Wl,-Bsymbolic", "-o",  output,  input};
  command.insert(command.end(), options.begin(), options.end());
  command.emplace_back("-lm");

  std::string said;
  const Exit exit = run_to_end(command, said);
  if (exit.signal == 0 && exit.status == 0) return {kLibrary, read_file(output)};
  if (exit.signal == 0 && exit.status != kCannotStart && !lost_a_pass(said))
    return {kRefusal, fmt::format("{} refused the kernel: {}", compiler, said)};
  return {exit.crashed()                ? kRefusal
          : exit.status == kCannotStart ? kAbsent
                                        : kTrouble,
          fmt::format("{} {}: {}", compiler, exit.describe(), said)};
}

}  // namespace

std::string c_compiler_for(const Target& cpu, const std::string& asked) {
  const bool is_arm = cpu.isa == Isa::kNeon;
  if (asked != kUsualCompiler || is_arm == (best_isa() == Isa::kNeon)) return asked;
  return is_arm ? "aarch64-linux-gnu-gcc" : "x86_64-linux-gnu-gcc";
}

std::string architecture_flag(const Target& cpu) {
  static const Target host = detect_host().target;
  if (cpu.isa == host.isa && cpu.model.starts_with(host.model)) return "-march=native";
  switch (cpu.isa) {
    case Isa::kSse2: return "-march=x86-64";
    case Isa::kAvx2: return "-march=x86-64-v3";
    case Isa::kAvx512: return "-march=x86-64-v4";
    case Isa::kNeon: break;
  }
  return "-march=armv8-a";
}

std::string compile_c(const std::string& compiler, const std::string& source,
                      const std::vector<std::string>& options) {
  Process keeper([&] {
    prctl(PR_SET_PDEATHSIG, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const Product product = compile_in_folder(compiler, source, options);
    write_all(STDOUT_FILENO, product.bytes);
    return static_cast<int>(product.verdict);
  });
  while (!keeper.hung_up()) keeper.exchange(Deadline::kTick);
  const Exit exit = keeper.stop(kTimeForCompilerToDie);
  if (exit.signal != 0) throw EnvironmentError("the compiler's keeper " + exit.describe());
  if (exit.status == kLibrary) return std::move(keeper.output());
  if (exit.status == kRefusal) throw SourceRefused(keeper.output());
  if (exit.status == kAbsent) throw NoCompiler(keeper.output());
  throw EnvironmentError(keeper.output() + keeper.take_errors());
}

}  // namespace autotune
