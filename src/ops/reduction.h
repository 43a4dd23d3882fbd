// Operators that reduce whole dimensions of one tensor: reductions, softmax and the normalisations.
//
// Each views its input as [outer, axis, inner], where `axis` is reduced; dimensions that alternate further
// add axis2, inner2... All the stages of an operator use these names, since stages fuse along an axis of the
// same name. The arguments are X, the operator's own constants and the epilogue's operands; the output is Y.
#pragma once

#include "ops/epilogue.h"
#include "ops/window.h"

namespace autotune {

enum class ReduceKind : uint8_t { kSum, kMean, kMax, kMin, kProd, kSumSquare, kL1, kL2, kLogSum, kLogSumExp };

// Per-channel operands follow the last dimension that is kept.
struct ReduceSpec {
  ReduceKind kind = ReduceKind::kSum;
  Dims shape;
  std::vector<int64_t> axes;  // the dimensions to reduce, counted from 0
  DType dtype = DType::kFloat32;
  Epilogue epilogue;
  bool widens_bytes = false;  // a sum of 8-bit integers is then an int32, and their mean a float32

  DType result_type() const;
};

// Here and in a layer norm, per-channel operands follow the last dimension.
struct SoftmaxSpec {
  bool logarithm = false;
  Dims shape;
  int64_t axis = 0;
  DType dtype = DType::kFloat32;
  Epilogue epilogue;
};

struct LayerNormSpec {
  bool centered = true;  // false for an RMS norm, which subtracts no mean
  Dims shape;
  int64_t axis = 0;  // the first of the normalised dimensions
  double epsilon = 0;
  bool scale = true;  // these two constants are shaped like the normalised dimensions
  bool bias = true;
  DType dtype = DType::kFloat32;
  Epilogue epilogue;
};

struct GroupNormSpec {
  Image image;
  Dim groups = 1;
  double epsilon = 0;
  DType dtype = DType::kFloat32;
  Epilogue epilogue;
};

// Local response normalisation: x * (bias + alpha * the mean square of a window of channels) ^ -beta.
struct LrnSpec {
  Image image;
  int64_t window = 1;
  double alpha = 0;
  double beta = 0;
  double bias = 0;
  DType dtype = DType::kFloat32;
  Epilogue epilogue;
};

Compute compute_of(const ReduceSpec& reduce);
Compute compute_of(const SoftmaxSpec& softmax);
Compute compute_of(const LayerNormSpec& norm);
Compute compute_of(const GroupNormSpec& norm);
Compute compute_of(const LrnSpec& lrn);

}  // namespace autotune
