#include "support/interrupt.h"

#include <atomic>
#include <csignal>

namespace autotune {
namespace {

std::atomic<int> received = 0;

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { received = signal; };
  action.sa_flags = SA_RESTART;  // poll() still returns early, which is where we wait
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void throw_if_interrupted() {
  if (const int signal = received; signal != 0) throw Interrupted(signal);
}

}  // namespace autotune
