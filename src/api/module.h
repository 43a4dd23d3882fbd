// A compiled model with its packed weights, loaded into this process. It has no trace of the IR, so the cache
// can hold it, and it never changes, so any threads may share it.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compile/executable.h"
#include "runtime/instance.h"
#include "runtime/memory.h"
#include "runtime/plan_tables.h"

namespace autotune::api {

struct Extent {
  int64_t least = 0;
  int64_t most = 0;
  std::optional<FormulaId> row;  // unless it is fixed
  std::string text;

  static auto fields(auto& e) { return std::tie(e.least, e.most, e.row, e.text); }
};

struct PortType {
  std::string name;
  int64_t type_number = 0;
  std::vector<Extent> shape;

  graph::ElementType type() const { return graph::ElementType::numbered(type_number); }
  static auto fields(auto& p) { return std::tie(p.name, p.type_number, p.shape); }
};

// All of a module but its weights.
struct ModuleDescription {
  std::string isa;
  Plan plan;  // a CPU's has no setup launches left
  Ports ports;
  std::vector<PortType> inputs;
  std::vector<PortType> outputs;
  int64_t tasks = 0;
  int64_t tuned = 0;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  static auto fields(auto& d) {
    return std::tie(d.isa, d.plan, d.ports, d.inputs, d.outputs, d.tasks, d.tuned, d.notes, d.warnings);
  }
};

struct PackedModel {
  ModuleDescription description;
  Allocation weights{nullptr, std::free};
  size_t weights_bytes = 0;
};

// Throws as `compile_model` does.
PackedModel compile_and_pack(const model::Model& model, const model::Tuning& tuning);

// An input, which the caller owns.
struct ArrayView {
  const void* data = nullptr;
  std::span<const int64_t> shape;
};

// The inputs' shapes do not suit the module.
struct SizesRefused : InputError {
  using InputError::InputError;
};

// What follows from a call's inputs, before anything runs.
struct CallSizes {
  std::vector<int64_t> given;   // as `at_call` has them
  std::vector<int64_t> values;  // of the plan's formulas

  int64_t of(const Extent& extent) const { return extent.row ? values[*extent.row] : extent.most; }
  std::vector<int64_t> shape_of(const PortType& port) const;
  int64_t bytes_of(const PortType& port) const;
};

class Module {
 public:
  // `device` is a GPU's number. Throws EnvironmentError.
  Module(ModuleDescription description, Allocation weights, int device);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const ModuleDescription& description() const { return description_; }
  // Throws SizesRefused.
  CallSizes sizes_of(std::span<const ArrayView> inputs) const;

 private:
  friend class Instance;

  [[noreturn]] void refuse_shape(size_t input, std::span<const int64_t> shape, const CallSizes* sizes) const;

  const ModuleDescription description_;
  Allocation weights_;
  const BufferLayout layout_;
  CodeSection section_;
  const PlanTables tables_;
  at_plan plan_;
  std::vector<std::pair<size_t, size_t>> size_axes_;  // the input and the axis of each size that is given
  bool is_parallel_ = false;                          // some launch has work for a second thread
  std::optional<CodeMapping> code_;
  mutable std::optional<PlanInstance> on_gpu_;
  mutable std::mutex gpu_turn_;
};

}  // namespace autotune::api
