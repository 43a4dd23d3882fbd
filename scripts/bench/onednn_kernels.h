// oneDNN's side of a race, at its best: the fastest of its recipes, in the memory that our kernels get.
#pragma once

#include <memory>
#include <string>

#include "openmp_team.h"
#include "race.h"
#include "task/task.h"

namespace autotune::bench {

struct Peer {
  std::unique_ptr<Contender> kernel;
  std::string description;
};

// Throws InputError if oneDNN cannot run the task.
Peer fastest_onednn_kernel(const Task& task, CacheMode cache, OpenMpTeam& team);

std::string onednn_version();

}  // namespace autotune::bench
