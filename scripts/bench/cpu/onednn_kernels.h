// oneDNN's side of a race: each of its recipes, in the memory that our kernels get.
#pragma once

#include <string>

#include "common/selection.h"
#include "openmp_team.h"
#include "task/task.h"

namespace autotune::bench {

void offer_onednn_kernels(const Task& task, OpenMpTeam& team, Selection& selection);

std::string onednn_version();

}  // namespace autotune::bench
