#include "api/module.h"

#include <fmt/format.h>

#include <algorithm>

#include "compile/loading.h"
#include "compile/size_formulas.h"
#include "runtime/packing.h"
#include "support/text.h"

namespace autotune::api {
namespace {

const std::vector<Launch> kNoSetup;

bool is_for_gpu(const ModuleDescription& description) {
  return target_kind_named(description.isa).has_value();
}

std::vector<PortType> types_of(const std::vector<model::Port>& ports, SizeFormulas& formulas) {
  std::vector<PortType> types;
  for (const model::Port& port : ports) {
    PortType& type = types.emplace_back(PortType{port.name, port.type().number()});
    for (const Dim& dim : port.shape) {
      type.shape.push_back({std::max<int64_t>(dim.least(), 0), dim.most(),
                            dim.is_fixed() ? std::nullopt : std::optional(formulas.row_of(dim)),
                            formula_text(dim)});
    }
  }
  return types;
}

}  // namespace

PackedModel compile_and_pack(const model::Model& model, const model::Tuning& tuning) {
  model::Executable executable = compile_model(model, tuning);
  const ConstantBytes constants = constant_bytes_of(model, executable);
  PackedModel packed{{.isa = isa_name_of(tuning.device), .ports = ports_of(model, executable)}};
  ModuleDescription& description = packed.description;
  description.plan = std::move(executable.plan);
  SizeFormulas formulas(model.sizes, description.plan);
  description.inputs = types_of(model.inputs, formulas);
  description.outputs = types_of(model.outputs, formulas);
  description.tasks = std::ssize(model.workload.tasks);
  for (const Task& task : model.workload.tasks)
    description.tuned += tuning.choices.at(task.key).config ? 1 : 0;
  for (const std::string& note : model.notes) description.notes.push_back(printable(note));
  validate(description.plan, description.ports);

  const bool is_gpu = is_for_gpu(description);
  const BufferLayout layout = model_layout(description.plan, description.ports, is_gpu);
  packed.weights_bytes = layout.packed_bytes();
  packed.weights = allocate_aligned(packed.weights_bytes);
  const std::vector<Launch> setup = is_gpu ? kNoSetup : std::exchange(description.plan.setup, {});
  pack_weights(layout, constants, setup, description.isa, packed.weights.get());
  return packed;
}

std::vector<int64_t> CallSizes::shape_of(const PortType& port) const {
  std::vector<int64_t> shape;
  shape.reserve(port.shape.size());
  for (const Extent& extent : port.shape) shape.push_back(of(extent));
  return shape;
}

int64_t CallSizes::bytes_of(const PortType& port) const {
  int64_t elements = 1;
  for (const Extent& extent : port.shape) elements *= of(extent);
  return stored_bytes(port.type(), elements);
}

Module::Module(ModuleDescription description, Allocation weights, int device)
    : description_(std::move(description)),
      weights_(std::move(weights)),
      layout_(model_layout(description_.plan, description_.ports, is_for_gpu(description_))),
      section_(description_.isa),
      tables_(layout_, kNoSetup, description_.plan.call, description_.ports.assertions, section_),
      plan_(tables_.plan()) {
  const Plan& plan = description_.plan;
  std::map<FormulaId, std::pair<size_t, size_t>> axes;
  for (size_t input = 0; input < description_.inputs.size(); ++input) {
    const std::vector<Extent>& shape = description_.inputs[input].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      axes.try_emplace(shape[axis].row.value_or(-1), input, axis);
  }
  for (FormulaId size = 0; size < std::ssize(plan.sizing.sizes); ++size) {
    if (!plan.sizing.sizes[size].input) size_axes_.push_back(axes.at(size));
  }

  if (!is_for_gpu(description_)) {
    plan_.code = reinterpret_cast<const unsigned char*>(code_.emplace(section_.bytes()).start());
    is_parallel_ = std::ranges::any_of(plan.call, [](const Launch& launch) { return launch.items > 1; });
    return;
  }
  ConstantBytes constants;
  for (const auto& [buffer, place] : layout_.places()) {
    if (place.region == AT_PACKED)
      constants[buffer] = {static_cast<const char*>(weights_.get()) + place.place, place.bytes};
  }
  on_gpu_.emplace(plan, description_.ports, constants,
                  InstanceOptions{.isa = description_.isa, .device = device});
  weights_.reset();
}

void Module::refuse_shape(size_t input, std::span<const int64_t> shape, const CallSizes* sizes) const {
  const PortType& port = description_.inputs[input];
  std::vector<std::string> wanted;
  for (const Extent& extent : port.shape) {
    wanted.push_back(extent.row && sizes != nullptr ? fmt::format("{} = {}", extent.text, sizes->of(extent))
                                                    : extent.text);
  }
  throw SizesRefused(fmt::format("input '{}' has the shape [{}], and must have [{}]", printable(port.name),
                                 fmt::join(shape, ", "), joined(wanted, ", ")));
}

CallSizes Module::sizes_of(std::span<const ArrayView> inputs) const {
  const std::vector<PortType>& ports = description_.inputs;
  expect(inputs.size() == ports.size(), "a call has another number of inputs than its module");
  const auto fits_fixed = [](int64_t found, const Extent& extent) {
    return extent.row || found == extent.most;
  };
  std::vector<void*> pointers;
  pointers.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!std::ranges::equal(inputs[i].shape, ports[i].shape, fits_fixed))
      refuse_shape(i, inputs[i].shape, nullptr);
    pointers.push_back(const_cast<void*>(inputs[i].data));
  }
  CallSizes sizes{.values = std::vector<int64_t>(plan_.formula_count)};
  for (const auto& [input, axis] : size_axes_) sizes.given.push_back(inputs[input].shape[axis]);
  const at_call call{sizes.given.data(), pointers.data()};
  char complaint[kComplaintBytes];
  const autotune_status status = at_work_out(&plan_, &call, sizes.values.data(), complaint);
  if (status != AUTOTUNE_OK)
    throw SizesRefused(printable(status == AUTOTUNE_BAD_SIZE ? complaint : at_status_text(status)));
  const auto fits = [&](int64_t found, const Extent& extent) { return found == sizes.of(extent); };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!std::ranges::equal(inputs[i].shape, ports[i].shape, fits)) refuse_shape(i, inputs[i].shape, &sizes);
  }
  return sizes;
}

}  // namespace autotune::api
