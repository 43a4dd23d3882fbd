// The ways in which oneDNN can run a task. Which is fastest is known only by trying.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <vector>

#include "task/task.h"

namespace autotune::bench {

struct Recipe {
  // One of the task's tensors, as an argument of the primitive.
  struct Binding {
    TensorId tensor = 0;
    int argument = 0;           // DNNL_ARG_...; an input bound to the destination is summed in place
    dnnl::memory::desc given;   // the task's layout
    dnnl::memory::desc wanted;  // the primitive's; where they differ, a reorder is needed
  };

  dnnl::primitive_desc primitive;
  std::vector<Binding> bindings;  // the output is last
  std::string description;
};

// Throws InputError for a task that is beyond this benchmark.
void refuse_unsupported(const Task& task);

// Empty if oneDNN cannot run the task.
std::vector<Recipe> recipes_for(const Task& task, const dnnl::engine& engine);

}  // namespace autotune::bench
