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

enum class Language : uint8_t { kC, kCuda, kOpenCl };

// A .npy file, or raw elements under any other name. It is read when needed, and refused if it has changed.
struct DataFile {
  std::string path;
  uint64_t hash = 0;
};

// A formula is of `i`, the element's position.
using ElementSource = std::variant<std::monostate, SeededData, Formula, DataFile>;

struct KernelArgument {
  enum class Role : uint8_t { kInput, kOutput, kInout, kScalar };

  std::string name;
  Role role = Role::kInput;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  ElementSource fill;            // before a call; nothing for an output
  std::optional<Formula> value;  // of a scalar; it may name knobs
  ElementSource expected;        // after a call, if the user says
  bool constant_memory = false;  // CUDA: also copied to the __constant__ symbol of this name

  int64_t elements() const { return Tensor{.shape = shape}.elements(); }
  int64_t bytes() const { return elements() * size_of(dtype); }
  bool is_result() const { return role == Role::kOutput || role == Role::kInout; }
};

struct UserKernel {
  Language language = Language::kC;
  std::vector<SourceFile> files;  // the main one first
  std::string entry;
  std::vector<std::string> options;  // for the compiler
  std::shared_ptr<const ConstrainedSpace> space;
  std::vector<KernelArgument> arguments;
  // For CUDA and OpenCL, of the knobs. One to three each; the grid counts blocks.
  std::vector<Formula> grid;
  std::vector<Formula> block;
  std::optional<Formula> shared_bytes;  // CUDA's dynamic shared memory

  // A result's truth is its `expected`, or else its tensor in `reference`, or else what the default
  // config leaves in it.
  std::optional<Compute> reference;
  // Where the user has set it, an element is right if |found - expected| <= absolute + relative * |expected|.
  struct Tolerance {
    double absolute = 0;
    double relative = 0;
  };
  std::optional<Tolerance> tolerance;
};

// The whole source with this config's macros before it and the local headers spliced in, with #line marks so
// that a compiler's messages name the user's own files and lines.
std::string preprocessed_source(const UserKernel& kernel, const Config& config);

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
