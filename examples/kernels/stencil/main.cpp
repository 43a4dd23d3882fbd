// Runs the stencil's winner for each size, checks its answer, and times it.
// Usage: stencil [SECONDS]    (to spend on timing each size)
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include "autotune_winners.h"

namespace {

using Array = std::unique_ptr<float[], decltype(&std::free)>;

// As in the trials: aligned to a cache line, and in huge pages if it is large.
Array make_array(size_t elements) {
  const size_t bytes = elements * sizeof(float);
  const size_t unit = bytes >= 512 << 10 ? 2 << 20 : 64;
  const size_t rounded = (bytes + unit - 1) / unit * unit;
  Array array(static_cast<float*>(std::aligned_alloc(unit, rounded)), std::free);
  if (unit > 64) madvise(array.get(), rounded, MADV_HUGEPAGE);
  return array;
}

[[noreturn]] void fail(const char* cause) {
  std::fprintf(stderr, "%s\n", cause);
  std::exit(1);
}

template <typename Call>
double seconds_for(int calls, const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// As in a trial, a sample is as many calls as fill 100 us, and the time is their median. There are many, so
// that a spell of other work on the machine does not move it.
template <typename Call>
double seconds_of_one(double budget, const Call& call) {
  int calls = 1;
  while (seconds_for(calls, call) < 100e-6) calls *= 2;
  std::vector<double> samples;
  for (double spent = 0; samples.size() < 5 || spent < budget; spent += samples.back())
    samples.push_back(seconds_for(calls, call));
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2] / calls;
}

void run(int n, double budget) {
  const autotune_size size = {"N", n};
  const autotune_winner* winner = autotune_choose("stencil", &size, 1);
  autotune_program* stencil = autotune_load(winner);
  if (stencil == nullptr) fail(autotune_error());

  const int width = n + 2;
  const Array out = make_array(n * n);
  const Array in = make_array(width * width);
  for (int i = 0; i < width * width; ++i) in[i] = std::sin(static_cast<float>(i));
  const void* arguments[] = {out.get(), in.get()};
  const auto call = [&] {
    if (autotune_call(stencil, arguments, 2) != 0) fail(autotune_error());
  };

  call();
  for (int i = 0; i < n * n; ++i) {
    const float* cell = &in[(i / n + 1) * width + i % n + 1];
    const double expected = 0.5 * cell[0] + 0.125 * (cell[-1] + cell[1] + cell[-width] + cell[width]);
    if (!(std::abs(out[i] - expected) < 1e-5)) fail("the answer is wrong");
  }
  const double seconds = seconds_of_one(budget, call);
  std::printf("%-20s right, %9.2f us, logged %9.2f us, ratio %.3f\n", winner->name, seconds * 1e6,
              winner->seconds * 1e6, seconds / winner->seconds);
  autotune_release(stencil);
}

}  // namespace

int main(int count, char** words) {
  for (const int n : {64, 256, 1024}) run(n, count > 1 ? std::atof(words[1]) : 0.5);
}
