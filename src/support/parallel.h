// Independent pieces of work on several threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

namespace autotune {

// `make_worker` gives each thread a function to call on the pieces that it takes. An exception stops
// the other pieces from starting, and is passed on.
void with_workers(int64_t pieces, int threads, const auto& make_worker) {
  std::atomic<int64_t> next = 0;
  const auto take_pieces = [&] {
    try {
      auto worker = make_worker();
      for (int64_t piece = next++; piece < pieces; piece = next++) worker(piece);
    } catch (...) {
      next = pieces;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;  // one is deferred if the system refuses its thread
  for (int64_t i = 1; i < std::min<int64_t>(threads, pieces); ++i)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, take_pieces));
  take_pieces();
  for (std::future<void>& helper : helpers) helper.get();
}

void in_parallel(int64_t pieces, int threads, const auto& work) {
  with_workers(pieces, threads, [&] { return work; });
}

}  // namespace autotune
