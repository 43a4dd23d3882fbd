// A shared library as one C file: the runtime, the kernels' finished code, and tables that say how to launch
// it. So any C compiler can make it, for any system, with no LLVM.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "export/cuda_library.h"
#include "export/destination.h"
#include "runtime/plan_tables.h"
#include "target/target.h"

namespace autotune::exported {

// A sentence that says what a CPU must have beyond the instruction set; empty if nothing.
std::string features_text(const std::set<std::string>& features);

class Library {
 public:
  Library(std::string name, Target target, std::optional<CudaParts> cuda = std::nullopt)
      : name_(std::move(name)),
        target_(std::move(target)),
        cuda_(std::move(cuda)),
        code_(isa_name_of(target_)) {}

  // Defines `static const at_plan NAME`.
  void add_plan(const std::string& name, const BufferLayout& layout, const std::vector<Launch>& setup,
                const std::vector<Launch>& call, std::span<const BufferAssertion> assertions = {});
  // Adds the runtime's functions for a whole model: those of runtime/exported/model.h.
  void add_model_runtime() { has_model_ = true; }
  void add_functions(const std::string& text) { functions_ += text; }

  // NAME.h, NAME.c, example.c, CMakeLists.txt and libNAME.so. If there is no compiler, the sources are
  // written all the same, and committing them throws EnvironmentError.
  static void claim_files(const Destination& destination, const std::string& name);
  void write(const Destination& destination, const std::string& title, const std::string& declarations,
             const std::string& example) const;

 private:
  std::string source() const;

  std::string name_;
  Target target_;
  std::optional<CudaParts> cuda_;
  CodeSection code_;
  bool has_model_ = false;
  bool has_sizes_ = false;
  std::set<std::string> features_;
  std::string tables_;
  std::string functions_;
};

}  // namespace autotune::exported
