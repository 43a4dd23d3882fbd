// The bands of a cut, as small Computes of their own. Each is scheduled like any other, so every algorithm
// serves within a band. Where a band lies is a size, which the work item gives.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/band_cut.h"

namespace autotune::model {

// Bands that share their code. Those at the image's edges meet padding, and the last may be short.
struct BandKind {
  Expr applies;                // unless an earlier kind does
  std::vector<Compute> parts;  // by step, with its tensors. A passing array's lie within one band of it
  // The sizes that only these mention, each a formula of the work item's number and the model's sizes.
  std::vector<std::pair<OpenSize, Expr>> sizes;
};

struct Bands {
  Dim count;
  std::vector<BandKind> kinds;
  std::map<ArrayId, int64_t> passing_elements;
};

// Of at most so many rows. `item` numbers them.
Bands bands_of(const Model& model, const BandCut& cut, int64_t rows, int threads, const std::string& item);

// What each thread holds of the passing arrays.
double passing_bytes(const Model& model, const BandCut& cut, int64_t rows);

}  // namespace autotune::model
