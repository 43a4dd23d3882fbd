#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <new>

#include "command.h"
#include "support/console.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace autotune {
namespace {

int report(const Error& error) {
  print_note(fmt::format("autotune: error: {}\n", error.what()));
  if (!error.hint().empty()) print_note(fmt::format("  hint: {}\n", error.hint()));
  return error.status();
}

// The Python package names itself, so that no tuner outlives it.
void end_with_parent() {
  const char* parent = std::getenv("AUTOTUNE_PARENT");
  if (parent == nullptr) return;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (std::to_string(getppid()) != parent) raise(SIGTERM);
  unsetenv("AUTOTUNE_PARENT");
}

int run(int argc, char** argv) {
  prepare_standard_streams();
  exit_on_interrupts();
  end_with_parent();
  // hwloc's plug-ins only find GPUs and other peripherals, and they load those drivers to do it.
  setenv("HWLOC_PLUGINS_PATH", "", 0);
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make : command_makers()) commands.push_back(make());
  try {
    return dispatch(commands, argc, argv);
  } catch (const Interrupted& interrupted) {
    return interrupted.exit_status();
  } catch (const Overtime& overtime) {
    print_note(overtime.what());
    return kExitIncomplete;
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
