// The winners of users' kernels as a CMake project: a library that holds them all, and for each a target with
// its macros and flags. It is only text, since a log's source and options are not ours to run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "export/destination.h"
#include "export/project_files.h"
#include "export/tuned_kernel.h"

namespace autotune::exported {

// Of the library, its header and its folder.
inline constexpr const char* kWinnersName = "autotune_winners";

// For the end of any other CMakeLists.txt that may share the folder.
inline constexpr const char* kCMakeEnding = R"(
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/autotune_winners/CMakeLists.txt) # of your own kernels
  add_subdirectory(autotune_winners)
endif()
)";

class WinnerLibrary {
 public:
  // It must have a device. Throws InputError, and then the library stays as it was.
  void add(const TunedKernel& tuned, const ProjectFiles& files);
  bool empty() const { return kernels_.empty(); }

  // Into a folder of its own, within the destination's.
  void write(const Destination& destination) const;

 private:
  struct SharedLibrary {
    std::string hash;
    std::string user;  // a winner's name
  };

  void claim_libraries(const TunedKernel& tuned, const ProjectFiles& files);

  std::vector<TunedKernel> kernels_;
  std::string commands_;
  std::map<std::string, std::string> sources_;  // by path
  std::map<std::string, std::string> copies_;
  std::map<std::string, SharedLibrary> libraries_;  // by processor and file name
};

}  // namespace autotune::exported
