// The parts of a model's header, functions and example that list its inputs, outputs and states.
#pragma once

#include <string>

#include "export/size_interface.h"
#include "model/steps.h"

namespace autotune::exported {

// Each parameter follows a comma, and a comma follows each pointer.
struct CallParameters {
  std::string declared;
  std::string pointers;  // one for each input and each output
};

class ModelInterface {
 public:
  // It adds to the plan's formulas. The model and the plan must outlive it.
  ModelInterface(const std::string& library, const model::Model& model, Plan& plan);

  // The ports, and any sizes and states.
  void describe_in(Json& manifest) const;
  // All that comes before the functions.
  std::string declarations() const;
  // Those that tell of sizes.
  std::string functions(const std::string& plan_name) const { return sizes_.functions(plan_name); }

  const CallParameters& on_host() const { return on_host_; }
  // For arrays in a GPU's memory. The host decides the launches, so an input that gives a size is a number.
  const CallParameters& on_device() const { return on_device_; }
  std::string given_sizes() const { return sizes_.given(); }
  // As C strings, each with a comma.
  const std::string& names() const { return names_; }
  std::string example() const;

 private:
  void add_port(const model::Port& port, size_t position, bool is_output);
  // Returns what an example writes for its count of elements.
  std::string add_array(const std::string& parameter, const Dims& shape, DType dtype,
                        const std::string& remark);
  void add_parameter(const std::string& parameter, const std::string& type, bool is_number);

  const model::Model& model_;
  const Plan& plan_;
  std::string library_;
  SizeInterface sizes_;
  SizeValues example_sizes_;
  CallParameters on_host_, on_device_;
  std::string macros_, names_, arrays_, fills_, arguments_, prints_;
  Json inputs_ = Json::array();
  Json outputs_ = Json::array();
};

}  // namespace autotune::exported
