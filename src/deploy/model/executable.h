// A Model compiled for one device: its Plan, and what goes in and out of it. `run` hands that to a worker,
// and `build` writes it as a library.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "deploy/model/steps.h"
#include "deploy/model/tuning.h"
#include "ir/program.h"
#include "worker/plan.h"

namespace autotune::model {

struct Executable {
  struct Part {
    std::string node;
    std::optional<Choice> choice;  // nothing for glue
    size_t launches = 0;           // of the call, in order
  };

  // What a setup launch was compiled from, so that another machine can do its work.
  struct Source {
    std::shared_ptr<const Program> program;
    const Kernel* kernel = nullptr;
  };

  Plan plan;  // inputs and constants are uploaded; temporaries share buffers once they are done with
  std::vector<std::optional<int32_t>> buffer_of;  // by array; nothing if no kernel touches it
  std::vector<Part> parts;                        // by step
  std::vector<Source> setup_sources;

  int64_t count(bool tuned) const;
};

// Throws EnvironmentError if a GPU's compiler is missing or refuses.
Executable compile_model(const Model& model, const Tuning& tuning);

}  // namespace autotune::model
