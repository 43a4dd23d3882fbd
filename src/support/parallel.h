// Independent pieces of work on all the cores.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace autotune {

// The first exception stops the rest from starting, and is passed on.
inline void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr unsigned kMostThreads = 32;
  std::atomic<size_t> next = 0;
  std::exception_ptr error;
  std::once_flag failed;
  const auto take_pieces = [&] {
    try {
      for (size_t piece = next++; piece < count; piece = next++) work(piece);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { error = std::current_exception(); });
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 <
           std::min<size_t>(count, std::min(std::thread::hardware_concurrency(), kMostThreads)))
      helpers.emplace_back(take_pieces);
    take_pieces();
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace autotune
