// CLBlast's side of a race: its GEMM under a given set of parameters.
#pragma once

#include <clblast.h>

#include <memory>
#include <string>

#include "common/selection.h"
#include "support/json.h"

namespace autotune::bench {

// For some of CLBlast's kernels, by name, an object of parameters. The others keep their defaults.
using Setting = Json;

class Clblast {
 public:
  // Opens the OpenCL device that `target` describes.
  explicit Clblast(const Target& target);

  // As CLBlast's tuners count them.
  int platform_index() const { return platform_index_; }
  int device_index() const { return device_index_; }

  // Throws InputError for a task that is no plain matmul. The kernel throws EnvironmentError when it is
  // run, if the device refuses the setting.
  std::unique_ptr<Contender> kernel_for(const Task& task, const Setting& setting);

 private:
  class Gemm;

  void find_device(const std::string& model);
  void apply(const Setting& setting);

  int platform_index_ = 0;
  int device_index_ = 0;
  cl_device_id device_ = nullptr;
  std::shared_ptr<_cl_context> context_;
  std::shared_ptr<_cl_command_queue> queue_;
  Setting defaults_ = Json::object();
};

std::string clblast_version();

}  // namespace autotune::bench
