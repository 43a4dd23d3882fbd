// How a config of a user's kernel is built: by which program, and with which flags. A trial and the
// application that `--emit` serves both follow it. Nothing here starts a program.
//
// Paths in the task's options come out absolute. They start in the workload's folder, or else in the working
// directory. The instance's macros are not among the flags, and apply only to the main source.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "task/kernel_instance.h"

namespace autotune {

struct Target;

// One run of a compiler, on one file.
struct CompileStep {
  Language language = Language::kC;
  std::string source;  // empty for the task's own
  std::string compiler;
  std::vector<std::string> flags;  // ours, such as -O3 and -march, and then the task's
};

struct HostRecipe {
  std::vector<CompileStep> further;  // the sources named in the options. They come first, for their modules
  CompileStep main;                  // its compiler also links
  std::vector<std::string> link_flags;  // with the objects and libraries; they follow the compiled files
};

// `architecture` is a flag such as -march=native. `cc` is a compiler of any of the languages, from which
// those of the others follow.
HostRecipe host_recipe(const UserKernel& kernel, const KernelInstance& instance,
                       const std::string& architecture, const std::string& cc);
// By which a compiler knows the main source's language, and Fortran's form: ".c", ".cpp", ".F90" or ".F".
std::string source_suffix(const UserKernel& kernel);

// The task's options as NVRTC spells them, less those that only nvcc needs, after the architecture.
// The source may also include the headers of codegen/nvrtc_headers.h.
std::vector<std::string> nvrtc_recipe(const UserKernel& kernel, const KernelInstance& instance,
                                      int architecture);
// For clBuildProgram.
std::vector<std::string> opencl_recipe(const UserKernel& kernel, const KernelInstance& instance);

// Where the options say to look for headers.
std::vector<std::string> include_folders(const UserKernel& kernel, const KernelInstance& instance);

// As a shell would find it.
std::optional<std::string> find_program(const std::string& program);

// Throws EnvironmentError, which names the package, if the C++ or Fortran compiler that it needs is absent.
void require_host_compiler(const UserKernel& kernel, const Target& cpu, const std::string& cc);

}  // namespace autotune
