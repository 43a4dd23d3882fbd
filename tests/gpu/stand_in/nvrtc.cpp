// Stands in front of the real NVRTC, and only appends to each cubin its source, for the driver stand-in to
// run.
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "cubin.h"

namespace {

void* real_function(const char* name) {
  static void* const library = dlopen(REAL_NVRTC, RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) {
    std::fprintf(stderr, "NVRTC stand-in: %s has no %s\n", REAL_NVRTC, name);
    std::abort();
  }
  return function;
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(real_function(#function))

struct Source {
  std::string text;
  int architecture = 0;
};

Source& source_of(nvrtcProgram program) {
  static std::mutex mutex;
  static std::map<nvrtcProgram, Source> sources;
  const std::lock_guard lock(mutex);
  return sources[program];
}

std::string trailer_of(nvrtcProgram program) {
  return stand_in::trailer(source_of(program).architecture, source_of(program).text);
}

void note_option(Source& source, std::string option) {
  if (option.starts_with("-D")) {
    if (option.find('=') == std::string::npos) option += "=1";
    option[option.find('=')] = ' ';
    source.text.insert(0, "#define " + option.substr(2) + "\n");
  } else if (const size_t at = option.find("=sm_"); at != std::string::npos) {
    source.architecture = std::stoi(option.substr(at + 4));
  }
}

}  // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* name, int numHeaders,
                               const char* const* headers, const char* const* includeNames) {
  const nvrtcResult result = REAL(nvrtcCreateProgram)(prog, src, name, numHeaders, headers, includeNames);
  if (result == NVRTC_SUCCESS) source_of(*prog) = {src};
  return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  for (int i = 0; i < numOptions; ++i) note_option(source_of(prog), options[i]);
  return REAL(nvrtcCompileProgram)(prog, numOptions, options);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* size) {
  const nvrtcResult result = REAL(nvrtcGetCUBINSize)(prog, size);
  if (result == NVRTC_SUCCESS && *size > 0) *size += trailer_of(prog).size();
  return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) {
  size_t size = 0;
  if (REAL(nvrtcGetCUBINSize)(prog, &size) == NVRTC_SUCCESS && size > 0)
    std::ranges::copy(trailer_of(prog), cubin + size);
  return REAL(nvrtcGetCUBIN)(prog, cubin);
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram prog, const char* const name_expression) {
  return REAL(nvrtcAddNameExpression)(prog, name_expression);
}
nvrtcResult nvrtcGetLoweredName(nvrtcProgram prog, const char* const name_expression,
                                const char** lowered_name) {
  return REAL(nvrtcGetLoweredName)(prog, name_expression, lowered_name);
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) { return REAL(nvrtcDestroyProgram)(prog); }
nvrtcResult nvrtcVersion(int* major, int* minor) { return REAL(nvrtcVersion)(major, minor); }
const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int* archs) { return REAL(nvrtcGetSupportedArchs)(archs); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t* size) { return REAL(nvrtcGetPTXSize)(prog, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char* ptx) { return REAL(nvrtcGetPTX)(prog, ptx); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char* log) { return REAL(nvrtcGetProgramLog)(prog, log); }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t* size) {
  return REAL(nvrtcGetProgramLogSize)(prog, size);
}
