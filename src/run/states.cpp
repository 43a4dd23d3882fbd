#include "run/states.h"

#include "model/affine.h"

namespace autotune::model {
namespace {

Tensor corner_of(const Port& port, const State& state, const SizeValues& sizes) {
  const Tensor whole{.shape = dims_of(values_at(state.capacity, sizes))};
  return {.shape = dims_of(values_at(port.shape, sizes)),
          .dtype = port.dtype,
          .placement = Placement{0, whole.strides(), whole.elements()}};
}

}  // namespace

std::string state_from_input(const Model& model, const State& state, const SizeValues& sizes,
                             std::string_view dense) {
  const Tensor corner = corner_of(model.inputs[state.input], state, sizes);
  const int size = size_of(corner.dtype);
  std::string whole(corner.placement->elements.fixed() * size, '\0');
  for_each_offset(corner,
                  [&](int64_t offset) { dense.remove_prefix(dense.copy(&whole[offset * size], size)); });
  return whole;
}

std::string output_from_state(const Model& model, const State& state, const SizeValues& sizes,
                              std::string_view whole) {
  return *elements_of(corner_of(model.outputs[state.output], state, sizes), whole).bytes();
}

}  // namespace autotune::model
