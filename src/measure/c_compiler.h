// C source to a shared library, by the system's compiler.
//
// A compiler makes temporary files and starts processes, and we may be killed at any moment. So it runs under
// a keeper: a process that outlives us just long enough to end the compiler and remove its folder.
#pragma once

#include <string>
#include <vector>

#include "support/error.h"
#include "target/target.h"

namespace autotune {

inline constexpr const char* kUsualCompiler = "cc";

// The one asked for; but for another architecture, Debian's cross-compiler stands in for the usual one.
std::string c_compiler_for(const Target& cpu, const std::string& asked);
// All that the chip has if it is this machine's, and otherwise its instruction set.
std::string architecture_flag(const Target& cpu);

struct NoCompiler : EnvironmentError {
  using EnvironmentError::EnvironmentError;
};

// The library's bytes. This process must have one thread. Throws SourceRefused with all that the compiler has
// said, NoCompiler if it cannot be started, and EnvironmentError.
std::string compile_c(const std::string& compiler, const std::string& source,
                      const std::vector<std::string>& options);

}  // namespace autotune
