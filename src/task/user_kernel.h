// A user's own kernel: its source, its knobs, how to call it and how to tell that it is right.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "ir/compute.h"
#include "space/constrained_space.h"
#include "support/seeded.h"
#include "task/sources.h"

namespace autotune {

enum class Language : uint8_t { kC, kCuda, kOpenCl, kCxx, kFortran };

inline bool runs_on_cpu(Language language) {
  return language != Language::kCuda && language != Language::kOpenCl;
}

// A .npy file, or raw elements under any other name. It is read when needed, and refused if it has changed.
struct DataFile {
  std::string path;
  uint64_t hash = 0;
};

// A formula is of `i`, the element's position.
using ElementSource = std::variant<std::monostate, SeededData, Formula, DataFile>;

struct KernelArgument {
  enum class Role : uint8_t {
    kInput,
    kOutput,
    kInout,
    kScalar,
    kScratch,
    kLocal
  };  // kLocal is OpenCL's __local

  std::string name;
  Role role = Role::kInput;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;           // in the default config, or in an instance's own
  std::vector<Formula> shape_formulas;  // only if some extent depends on a knob
  ElementSource fill;                   // before a call; nothing for an output, and maybe for scratch
  std::optional<Formula> value;         // of a scalar; it may name knobs
  ElementSource expected;               // after a call, if the user says
  bool is_summed = false;               // only the sum of its elements is checked
  bool constant_memory = false;         // CUDA: also copied to the __constant__ symbol of this name

  int64_t elements() const { return product_of(dims_of(shape)).fixed(); }
  int64_t bytes() const { return elements() * size_of(dtype); }
  bool is_result() const { return role == Role::kOutput || role == Role::kInout; }
};

// One call of a function. A trial makes all of a kernel's launches in turn.
struct KernelLaunch {
  std::string entry;              // in C++ and CUDA it may have a namespace and template arguments
  std::vector<size_t> arguments;  // positions among the kernel's, in the function's order
  // For CUDA and OpenCL, of the knobs. One to three each; the grid counts blocks.
  std::vector<Formula> grid;
  std::vector<Formula> block;
  std::optional<Formula> shared_bytes;  // CUDA's dynamic shared memory
};

// One of Kernel Tuner's macros block_size_x to grid_size_z.
struct LaunchMacro {
  bool is_grid = false;
  size_t axis = 0;

  std::string name() const { return std::string(is_grid ? "grid_size_" : "block_size_") + "xyz"[axis]; }
};
inline constexpr LaunchMacro kLaunchMacros[] = {{false, 0}, {false, 1}, {false, 2},
                                                {true, 0},  {true, 1},  {true, 2}};

struct UserKernel {
  Language language = Language::kC;
  std::filesystem::path folder;         // absolute; relative paths in `options` start there
  std::filesystem::path source_folder;  // absolute; of the main file
  std::vector<SourceFile> files;        // the main one first
  std::vector<std::string> options;     // for the compiler; {NAME} stands for a knob or a size
  Json size = Json::object();           // this task's entry of "sizes"
  std::shared_ptr<const ConstrainedSpace> space;
  std::vector<KernelArgument> arguments;
  std::vector<KernelLaunch> launches;
  std::vector<std::string> declared_sizes;  // the source has variables of these names, so they are no macros
  std::vector<LaunchMacro> launch_macros;   // those that the source needs

  // A result's truth is its `expected`, or else its tensor in `reference`, or else what `reference_kernel`
  // leaves in it. Failing those, it is left to `check`, or else is what the first config that runs leaves.
  std::optional<Compute> reference;
  // These two have this kernel's space and arguments, and no truth of their own. The reference kernel is
  // built with the default config, in this kernel's language or for the host.
  std::shared_ptr<const UserKernel> reference_kernel;
  // A function for the host. It is built with each config, is given the arguments as the call has left them,
  // and returns 0 if they are right.
  std::shared_ptr<const UserKernel> check;
  // Where the user has set it, an element is right if |found - expected| <= absolute + relative * |expected|.
  struct Tolerance {
    double absolute = 0;
    double relative = 0;
  };
  std::optional<Tolerance> tolerance;
};

inline Config default_config_of(const UserKernel& kernel) {
  return kernel.space->config_of(kernel.space->default_point());
}

// The kernel, and its reference kernel and its check if it has them.
inline std::vector<const UserKernel*> parts_of(const UserKernel& kernel) {
  std::vector<const UserKernel*> parts = {&kernel, kernel.reference_kernel.get(), kernel.check.get()};
  std::erase(parts, nullptr);
  return parts;
}

// These give elements of the argument's dtype, and throw InputError if a file has changed.
// Of an array that has a fill.
std::string initial_bytes(const KernelArgument& argument);
std::string scalar_bytes(const UserKernel& kernel, const KernelArgument& scalar, const Point& member);
// By argument; nothing for one that is no result, or whose truth is the default config.
std::vector<std::optional<std::string>> expected_bytes(const UserKernel& kernel, int threads,
                                                       const std::function<void()>& checkpoint);

// Throws InputError, also for a file far too large for the argument, which is then not read.
std::string read_data_file(const std::string& path, const KernelArgument& argument);
// The elements of the file, converted to the argument's dtype. Throws InputError if there are not as many as
// it has.
std::string bytes_in(const std::string& contents, const std::string& path, const KernelArgument& argument);

// In `reference`, the tensor that holds an inout argument before the call.
inline std::string name_before_call(const std::string& name) { return name + "__before"; }

}  // namespace autotune
