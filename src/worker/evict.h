// Sends memory out of the CPU's caches, line by line, and leaves all else in them.
#pragma once

#include <cstddef>
#include <span>

namespace autotune {

// Starts at a cache line. Returns once no core's cache holds any of it.
void evict_from_caches(std::span<std::byte> memory);

}  // namespace autotune
