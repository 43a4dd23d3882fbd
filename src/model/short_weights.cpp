#include "model/short_weights.h"

#include <set>
#include <vector>

#include "ir/elements.h"

namespace autotune::model {
namespace {

std::vector<ArrayId> constant_factors(const Model& model, const Step& step) {
  std::vector<ArrayId> weights;
  const Stage& stage = step.compute.stages.back();
  if (!step.task || !stage.is_contraction()) return weights;
  for (const Expr& factor : stage.body->args) {
    const ArrayId array = step.arrays[factor->tensor()];
    if (array != kNoArray && model.arrays[array].role == Role::kConstant && model.arrays[array].data)
      weights.push_back(array);
  }
  return weights;
}

Elements reencoded(const Elements& elements, DType dtype) { return Elements::of(dtype, elements.floats()); }

// Its loads yield float32s either way.
void replace_elements(Model& model, ArrayId array, const Elements& elements) {
  model.arrays[array].dtype = elements.dtype();
  model.arrays[array].data = elements.bytes();
  for (Step& step : model.steps) {
    for (size_t id = 0; id < step.arrays.size(); ++id) {
      if (step.arrays[id] == array) step.compute.tensors[id].dtype = elements.dtype();
    }
  }
}

}  // namespace

void narrow_weights(Model& model) {
  std::set<DType> stored_types;
  for (const Array& array : model.arrays) {
    if (array.role == Role::kConstant && is_short_float(array.dtype)) stored_types.insert(array.dtype);
  }
  for (const DType dtype : stored_types) {
    std::set<ArrayId> weights;
    for (const Step& step : model.steps) {
      for (const ArrayId array : constant_factors(model, step)) weights.insert(array);
    }
    for (const ArrayId id : weights) {
      const Array& array = model.arrays[id];
      if (array.dtype != DType::kFloat32) continue;
      const Elements narrow = reencoded({array.dtype, array.data}, dtype);
      if (*reencoded(narrow, array.dtype).bytes() == *array.data) replace_elements(model, id, narrow);
    }
  }
}

void widen_weights(Model& model, const Step& product) {
  for (const ArrayId id : constant_factors(model, product)) {
    const Array& array = model.arrays[id];
    if (is_short_float(array.dtype))
      replace_elements(model, id, reencoded({array.dtype, array.data}, DType::kFloat32));
  }
}

}  // namespace autotune::model
