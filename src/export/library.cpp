#include "export/library.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/nvrtc.h"
#include "export/c_text.h"
#include "export/embedded.h"
#include "export/file_kinds.h"
#include "measure/c_compiler.h"
#include "runtime/exported/weights.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/text.h"
#include "support/version.h"

namespace autotune::exported {
namespace {

constexpr int64_t kAlignment = kWeightsAlignment;
// AArch64's code finds its constants by the page.
constexpr int64_t kPageBytes = 4096;

constexpr const char* kHeader = R"(/* @TITLE@
   @SEAL@, version @VERSION@. */
#ifndef AUTOTUNE_@GUARD@_H
#define AUTOTUNE_@GUARD@_H

@TYPES@
#ifdef __cplusplus
extern "C" {
#endif

@DECLARATIONS@
#ifdef __cplusplus
}
#endif

#endif
)";

constexpr const char* kCMake = R"(# @SEAL@.
# Use it with add_subdirectory(), and link to "@NAME@".
cmake_minimum_required(VERSION 3.13)
project(@NAME@ C)
find_package(Threads REQUIRED)

add_library(@NAME@ SHARED @NAME@.c)
set_target_properties(@NAME@ PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_options(@NAME@ PRIVATE -O2)
target_include_directories(@NAME@ PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(@NAME@ PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/@NAME@.weights)
  configure_file(@NAME@.weights @NAME@.weights COPYONLY)
endif()

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  add_executable(example example.c)
  target_link_libraries(example PRIVATE @NAME@)
endif()
)";

std::vector<std::string_view> runtime_for(TargetKind kind) {
  if (kind == TargetKind::kCpu)
    return {"exported/tables.h", "pool.h",        "pool.c", "exported/weights.h",
            "exported/common.c", "exported/cpu.c"};
  return {"exported/tables.h",  "exported/gpu.h",
          "exported/weights.h", "exported/common.c",
          "exported/gpu.c",     kind == TargetKind::kCuda ? "exported/cuda.c" : "exported/opencl.c"};
}

std::string without_own_includes(std::string_view file) {
  std::string text;
  while (!file.empty()) {
    if (const std::string_view line = take_line(file); !line.starts_with("#include \""))
      text.append(line).append("\n");
  }
  return text;
}

// By the assembler, which alone can put bytes where they may be run.
std::string as_assembly(std::string code, bool is_executable) {
  constexpr size_t kWordsInLine = 5;
  code.resize(round_up(std::ssize(code), kWordsInLine * sizeof(uint64_t)));
  std::string text = fmt::format(
      "extern const unsigned char at_code[] __attribute__((visibility(\"hidden\")));\n"
      "__asm__(\".pushsection {}\\n.balign {}\\n.globl at_code\\n.hidden at_code\\nat_code:\\n\"",
      is_executable ? ".text" : ".rodata", kPageBytes);
  for (size_t word = 0; word < code.size() / sizeof(uint64_t); ++word) {
    uint64_t value = 0;
    code.copy(reinterpret_cast<char*>(&value), sizeof value, word * sizeof value);
    text += fmt::format("{}{:#x}{}", word % kWordsInLine == 0 ? "\n\".quad " : ",", value,
                        (word + 1) % kWordsInLine == 0 ? "\\n\"" : "");
  }
  return text + "\n\".popsection\");\n";
}

}  // namespace

void Homes::give_to_caller(int32_t buffer, size_t position, bool is_output) {
  homes_[buffer] = {is_output ? "AT_OUTPUT" : "AT_INPUT", static_cast<int64_t>(position)};
}

void Homes::pack(int32_t buffer) { append(buffer, "AT_PACKED", packed_bytes_); }

void Homes::pack_constants_of(const std::vector<Launch>& launches) {
  for (const Launch& launch : launches) {
    for (const int32_t buffer : launch.arguments) {
      if (plan_.buffers[buffer].constant) pack(buffer);
    }
  }
}

void Homes::put_rest_in_workspace(const std::vector<Launch>& launches) {
  for (const Launch& launch : launches) {
    for (const int32_t buffer : launch.arguments) append(buffer, "AT_WORKSPACE", workspace_bytes_);
  }
}

std::optional<int64_t> Homes::packed_at(int32_t buffer) const {
  const auto home = homes_.find(buffer);
  return home != homes_.end() && home->second.kind == "AT_PACKED" ? std::optional(home->second.place)
                                                                  : std::nullopt;
}

void Homes::append(int32_t buffer, std::string_view kind, int64_t& total) {
  if (homes_.try_emplace(buffer, Home{kind, total}).second)
    total += round_up(plan_.buffers[buffer].bytes, kAlignment);
}

int64_t scratch_bytes_of(const std::vector<Launch>& launches) {
  int64_t bytes = 0;
  for (const Launch& launch : launches) bytes = std::max(bytes, launch.scratch_bytes);
  return bytes;
}

std::string Library::code_of(const Launch& launch) {
  const auto [known, is_new] = code_offsets_.try_emplace(launch.image, code_.size());
  if (is_new) {
    code_ += launch.image + '\0';  // which ends OpenCL's source
    code_.resize(round_up(std::ssize(code_), target_.isa == Isa::kNeon ? kPageBytes : kAlignment));
  }
  return fmt::format("at_code + {}", known->second + launch.entry_offset);
}

// Each table has a spare last entry, as C allows no empty one.
void Library::add_plan(const std::string& name, const Homes& homes, const std::vector<Launch>& setup,
                       const std::vector<Launch>& call) {
  std::map<int32_t, size_t> positions;
  std::string buffers;
  for (const auto& [buffer, home] : homes.all()) {
    positions.emplace(buffer, positions.size());
    buffers +=
        fmt::format("  {{{}, {}u, {}u}},\n", home.kind, home.place, homes.plan().buffers[buffer].bytes);
  }
  std::string arguments;
  std::string launches;
  size_t argument_count = 0;
  for (const std::vector<Launch>* list : {&setup, &call}) {
    for (const Launch& launch : *list) {
      launches += fmt::format("  {{{}, {}, {}, {}, {}}}, /* {} */\n", code_of(launch),
                              target_.kind == TargetKind::kCpu ? launch.items : launch.grid.x, launch.block.x,
                              argument_count, launch.arguments.size(), commented(launch.name));
      arguments += " ";
      for (const int32_t buffer : launch.arguments) arguments += fmt::format(" {},", positions.at(buffer));
      arguments += "\n";
      argument_count += launch.arguments.size();
    }
  }
  tables_ += fmt::format(
      "\nstatic const at_buffer {0}_buffers[] = {{\n{1}  {{0}}}};\nstatic const int {0}_arguments[] = "
      "{{\n{2}  0}};\n"
      "static const at_launch {0}_launches[] = {{\n{3}  {{0}}}};\n"
      "static const at_plan {0} = {{\n  {0}_buffers, {4}, {0}_arguments, {5}, {0}_launches, {6}, {7},\n  "
      "{8}u, {9}u, {10}u, \"{11}\", {12}}};\n",
      name, buffers, arguments, launches, positions.size(), argument_count, setup.size(),
      setup.size() + call.size(), homes.packed_bytes(), homes.workspace_bytes(), scratch_bytes_of(call),
      name_of(target_.isa), target_.threads);
}

std::string Library::source() const {
  std::string text;
  if (target_.kind == TargetKind::kCpu) {
    const char* architecture = target_.isa == Isa::kNeon ? "aarch64" : "x86_64";
    text += fmt::format("#ifndef __{0}__\n#error \"these kernels are for {0}\"\n#endif\n", architecture);
  }
  for (const std::string_view file : runtime_for(target_.kind))
    text += "\n" + without_own_includes(runtime_file(file));
  return text + "\n" + as_assembly(code_, target_.kind == TargetKind::kCpu) + tables_ + functions_;
}

void Library::claim_files(const Destination& destination, const std::string& name) {
  destination.claim(name + ".h", kSourceFile);
  destination.claim(name + ".c", kSourceFile);
  destination.claim("example.c", kSourceFile);
  destination.claim("CMakeLists.txt", kSourceFile);
  destination.claim("lib" + name + ".so", kLibraryFile);
}

void Library::write(const Destination& destination, const std::string& title, const std::string& declarations,
                    const std::string& example) const {
  const std::string header = filled_in(kHeader, {{"TITLE", commented(title)},
                                                 {"VERSION", std::string(version())},
                                                 {"GUARD", upper_case(name_)},
                                                 {"TYPES", std::string(runtime_file("exported/types.h"))},
                                                 {"DECLARATIONS", declarations}});
  const std::string opening =
      filled_in("/* @SEAL@. */\n#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n", {});
  const std::string body = source();
  destination.add_source(name_ + ".h", header);
  destination.add_source(name_ + ".c", opening + fmt::format("#include \"{}.h\"\n", name_) + body);
  destination.add_source("example.c", example);
  destination.add_source("CMakeLists.txt", filled_in(kCMake, {{"NAME", name_}}));

  const std::string file = "lib" + name_ + ".so";
  const std::string& asked = destination.compiler;
  const auto not_made = [&](const char* cause) { return fmt::format("{} was not made: {}", file, cause); };
  std::string library;
  try {
    library = compile_c(target_.kind == TargetKind::kCpu ? c_compiler_for(target_, asked) : asked,
                        opening + header + body,
                        {"-O2", "-fvisibility=hidden", "-pthread", "-Wl,-soname," + file, "-ldl"});
  } catch (const NoCompiler& absent) {
    destination.outputs.remove(destination.path_of(file),
                               kLibraryFile);  // an older one must not pass for this
    destination.outputs.fail_after_commit(EnvironmentError(
        not_made(absent.what()),
        "install a C compiler for the target, or name one with --cc; or build the folder with CMake"));
    return;
  } catch (const SourceRefused& refusal) {
    throw EnvironmentError(not_made(refusal.what()), "name a C compiler for the target with --cc");
  } catch (const EnvironmentError& error) {
    throw EnvironmentError(not_made(error.what()), error.hint());
  }
  destination.add(file, kLibraryFile, library);
}

}  // namespace autotune::exported
