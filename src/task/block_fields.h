// A "matmul" that has a "block_size": its weights are quantised in blocks.
#pragma once

#include <string>
#include <vector>

#include "task/fields.h"
#include "task/task.h"

namespace autotune {

// A matmul's other keys, and these fields'.
std::vector<std::string> with_block_keys(std::vector<std::string> keys);

// Whether it has any of them.
bool has_block_keys(const Fields& fields);

Task read_block_matmul(Fields& fields);

}  // namespace autotune
