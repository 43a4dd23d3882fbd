// Grows a group over the element-wise nodes that follow its anchor, as far as a task's epilogue can name
// them.
#pragma once

#include "model/partition.h"

namespace autotune::graph {

// Returns the task's epilogue. Takes no node that is claimed, and leaves claiming to the caller.
Json::Array add_followers(Group& group, const Dataflow& flow, const Claimed& claimed);

}  // namespace autotune::graph
