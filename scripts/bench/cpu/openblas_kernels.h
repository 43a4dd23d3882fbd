// Matrix products by OpenBLAS. It has no epilogues and packs nothing ahead, so it is spared the epilogue:
// that is applied outside its time, only to check its product.
#pragma once

#include "common/comparison.h"
#include "openmp_team.h"

namespace autotune::bench {

bool is_matmul(const Task& task);

// Loads the library, which shares the team's threads.
Library openblas(OpenMpTeam& team);

}  // namespace autotune::bench
