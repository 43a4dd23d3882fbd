// The part of NVRTC that we use, declared here so that the build needs no CUDA Toolkit.
// tests/measure compares it with nvrtc.h where there is one.
#pragma once

#include <cstddef>

#include "support/shared_library.h"

struct _nvrtcProgram;

namespace autotune::nvrtc {

using Result = int;
using Program = _nvrtcProgram*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kErrorInvalidOption = 5;
inline constexpr Result kErrorCompilation = 6;

struct Api {
  SharedLibrary library;

  AUTOTUNE_IMPORT(nvrtcVersion, Result(int* major, int* minor));
  AUTOTUNE_IMPORT(nvrtcGetErrorString, const char*(Result));
  AUTOTUNE_IMPORT(nvrtcGetNumSupportedArchs, Result(int*));
  AUTOTUNE_IMPORT(nvrtcGetSupportedArchs, Result(int*));
  AUTOTUNE_IMPORT(nvrtcCreateProgram, Result(Program*, const char* source, const char* name, int headers,
                                             const char* const* texts, const char* const* names));
  AUTOTUNE_IMPORT(nvrtcDestroyProgram, Result(Program*));
  AUTOTUNE_IMPORT(nvrtcAddNameExpression, Result(Program, const char* name));
  AUTOTUNE_IMPORT(nvrtcGetLoweredName, Result(Program, const char* name, const char** lowered));
  AUTOTUNE_IMPORT(nvrtcCompileProgram, Result(Program, int count, const char* const* options));
  AUTOTUNE_IMPORT(nvrtcGetProgramLogSize, Result(Program, size_t*));
  AUTOTUNE_IMPORT(nvrtcGetProgramLog, Result(Program, char*));
  AUTOTUNE_IMPORT(nvrtcGetCUBINSize, Result(Program, size_t*));
  AUTOTUNE_IMPORT(nvrtcGetCUBIN, Result(Program, char*));
  AUTOTUNE_IMPORT(nvrtcGetPTXSize, Result(Program, size_t*));
  AUTOTUNE_IMPORT(nvrtcGetPTX, Result(Program, char*));
};

}  // namespace autotune::nvrtc
