// Grows a group over the element-wise nodes that follow it: into its constants if possible, or its epilogue.
#pragma once

#include "model/draft.h"

namespace autotune::graph {

// Takes no node that is claimed, and leaves claiming to the caller.
void fuse_followers(Draft& draft, const Dataflow& flow, const Claimed& claimed);

}  // namespace autotune::graph
