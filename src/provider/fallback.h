// A piece that ONNX Runtime runs after all, in a session of its own. A claim cannot be given back.
#pragma once

#include <memory>

#include "parts/piece.h"

namespace autotune::provider {

// It cannot borrow the outer session's threads, so it starts its own if the piece has products.
std::unique_ptr<parts::Runner> open_private_session(const parts::Piece& piece, int threads);

}  // namespace autotune::provider
