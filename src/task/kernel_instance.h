// One config of a user's kernel, with every formula worked out. A trial and the application that `--emit`
// serves are both built from it, so they cannot differ.
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "task/user_kernel.h"

namespace autotune {

struct KernelInstance {
  struct Call {
    std::string entry;  // knobs and sizes among its template arguments are replaced by their values
    std::vector<size_t> arguments;
    std::array<int64_t, 3> grid = {1, 1, 1};  // in blocks
    std::array<int64_t, 3> block = {1, 1, 1};
    int64_t shared_bytes = 0;
  };

  // Name and text of the knobs, the sizes, and Kernel Tuner's block_size_* and grid_size_*. Those of -D are
  // among the options.
  std::vector<std::pair<std::string, std::string>> macros;
  std::vector<std::string> options;       // with their knobs filled in, and none empty
  std::vector<KernelArgument> arguments;  // with this config's shapes
  std::vector<std::string> scalars;       // by argument: a scalar's bytes, and nothing for an array
  std::vector<Call> calls;
};

// Throws InputError, which starts with the field, if a formula fails or gives a size that makes no sense.
KernelInstance instantiate(const UserKernel& kernel, const Point& member);

// The steps of that, for those who read a task.
using Macros = std::vector<std::pair<std::string, std::string>>;
Macros knob_macros(const UserKernel& kernel, const Point& member);   // and those of the size
std::string filled_in(std::string_view text, const Macros& macros);  // with each {NAME} replaced
// Filled in, and split where one holds several, as "-O3 -I inc" does.
std::vector<std::string> options_with(const std::vector<std::string>& options, const Macros& macros);
std::vector<int64_t> shape_at(const std::vector<Formula>& extents, Formula::Values knobs);

// The whole source with the instance's macros before it and the local headers spliced in, with #line marks so
// that a compiler's messages name the user's own files and lines.
std::string preprocessed_source(const UserKernel& kernel, const KernelInstance& instance);

// Whether the reference kernel or the check, if there is one, is given that argument.
bool takes(const std::shared_ptr<const UserKernel>& function, size_t argument);
// Whether some result can only be compared with what another config leaves.
bool lacks_reference(const UserKernel& kernel);

}  // namespace autotune
