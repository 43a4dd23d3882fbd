#include <fmt/core.h>

#include <cstdio>
#include <new>

#include "command.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace autotune {
namespace {

int report(const Error& error) {
  fmt::print(stderr, "autotune: error: {}\n", error.what());
  if (!error.hint().empty()) fmt::print(stderr, "  hint: {}\n", error.hint());
  return error.status();
}

int run(int argc, char** argv) {
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make : command_makers()) commands.push_back(make());
  try {
    const int status = dispatch(commands, argc, argv);
    if (std::fflush(stdout) != 0) throw EnvironmentError("cannot write to standard output: " + errno_text());
    return status;
  } catch (const Interrupted& interrupted) {
    return interrupted.exit_status();
  } catch (const Error& error) {
    return report(error);
  } catch (const std::bad_alloc&) {
    return report(EnvironmentError("out of memory"));
  } catch (const std::exception& error) {
    return report(EnvironmentError(error.what()));
  }
}

}  // namespace
}  // namespace autotune

int main(int argc, char** argv) { return autotune::run(argc, argv); }
