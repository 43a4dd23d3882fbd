// A product, the softmax of its rows and a second product as one kernel for a GPU, whose scores never exist.
//
// A thread has one query. It goes through the keys with the largest score so far, the sum of the weights and
// their products with the values, and scales those down whenever it meets a larger score: the online softmax.
// A block's threads share each tile of keys and values.
#pragma once

#include "compile/arrangement.h"
#include "ir/program.h"

namespace autotune::model {

// Whether the cut's steps are those three, with heads that fit a thread's registers.
bool suits_gpu(const Model& model, const BandCut& cut);

// With so many queries in a block. Its first buffers are the tensors of `joined_step`.
Program attention_program(const Model& model, const ArrayLives& lives, const BandCut& cut, int64_t queries);

}  // namespace autotune::model
