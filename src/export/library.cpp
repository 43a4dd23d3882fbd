#include "export/library.h"

#include <fmt/format.h>

#include "codegen/nvrtc.h"
#include "export/c_text.h"
#include "export/embedded.h"
#include "export/file_kinds.h"
#include "export/plan_source.h"
#include "export/winner_library.h"
#include "measure/c_compiler.h"
#include "support/arithmetic.h"
#include "support/console.h"
#include "support/error.h"
#include "support/text.h"
#include "support/version.h"

namespace autotune::exported {
namespace {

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

// In the order in which they include one another.
std::vector<std::string_view> runtime_for(TargetKind kind, bool has_model) {
  std::vector<std::string_view> files = {"size_types.h", "tables.h", "common.c", "sizes.h", "sizes.c"};
  const auto add = [&](std::initializer_list<std::string_view> more) { files.insert(files.end(), more); };
  if (kind == TargetKind::kCpu) {
    add({"cpu_macros.h", "cpu_macros.c", "processor.h", "processor.c", "pool.h", "pool.c", "cpu.h", "cpu.c"});
  } else {
    add({"driver.h", "driver.c", "gpu.h", "gpu.c"});
  }
  if (kind == TargetKind::kCuda) add({"cuda_driver.h", "cuda_graph.h", "cuda_driver.c", "cuda_graph.c"});
  if (kind == TargetKind::kOpenCl) add({"opencl_driver.h", "opencl_driver.c"});
  if (has_model) {
    add({"exported/model.h", "exported/model.c", "exported/weights.h", "exported/weights.c",
         kind == TargetKind::kCpu ? "exported/cpu_model.c" : "exported/gpu_model.c"});
    if (kind == TargetKind::kCuda) add({"exported/cuda_model.h", "exported/cuda_model.c"});
  }
  return files;
}

// By the assembler, which alone can put bytes where they may be run.
std::string as_assembly(std::string code, bool is_executable) {
  constexpr size_t kWordsInLine = 5;
  code.resize(round_up(std::ssize(code), kWordsInLine * sizeof(uint64_t)));
  std::string text = fmt::format(
      "extern const unsigned char at_code[] __attribute__((visibility(\"hidden\")));\n"
      "__asm__(\".pushsection {}\\n.balign {}\\n.globl at_code\\n.hidden at_code\\nat_code:\\n\"",
      is_executable ? ".text" : ".rodata", CodeSection::kPageBytes);
  for (size_t word = 0; word < code.size() / sizeof(uint64_t); ++word) {
    uint64_t value = 0;
    code.copy(reinterpret_cast<char*>(&value), sizeof value, word * sizeof value);
    text += fmt::format("{}{:#x}{}", word % kWordsInLine == 0 ? "\n\".quad " : ",", value,
                        (word + 1) % kWordsInLine == 0 ? "\\n\"" : "");
  }
  return text + "\n\".popsection\");\n";
}

}  // namespace

std::string features_text(const std::set<std::string>& features) {
  if (features.empty()) return {};
  return fmt::format("It runs only on a CPU with {}.", fmt::join(features, " and "));
}

void Library::add_plan(const std::string& name, const BufferLayout& layout, const std::vector<Launch>& setup,
                       const std::vector<Launch>& call, std::span<const BufferAssertion> assertions) {
  const PlanTables tables(layout, setup, call, assertions, code_);
  has_sizes_ |= tables.plan().size_count > 0;
  features_.merge(features_used(call));
  std::vector<LaunchNote> notes;
  for (const std::vector<Launch>* launches : {&setup, &call}) {
    for (const Launch& launch : *launches)
      notes.push_back(
          {launch.name, cuda_ ? code_.add(std::string(cuda_->ptx_by_cubin.at(launch.image))) : 0});
  }
  const std::string isa = isa_name_of(target_);
  std::string device = target_.kind == TargetKind::kCpu
                           ? fmt::format(".isa = \"{}\", .threads = {}", isa, target_.threads)
                           : fmt::format(".driver = &at_{}_driver", isa);
  if (cuda_)
    device += fmt::format(", .architecture = {}, .nvrtc_version = {}", target_.gpu.architecture,
                          cuda_->nvrtc_version);
  tables_ += plan_source(name, tables.plan(), notes, device);
}

std::string Library::source() const {
  std::string text;
  if (target_.kind == TargetKind::kCpu) {
    const char* architecture = target_.isa == Isa::kNeon ? "aarch64" : "x86_64";
    text += fmt::format("#ifndef __{0}__\n#error \"these kernels are for {0}\"\n#endif\n", architecture);
  }
  for (const std::string_view file : runtime_for(target_.kind, has_model_))
    text += "\n" + without_own_includes(runtime_file(file));
  return text + "\n" + as_assembly(code_.bytes(), target_.kind == TargetKind::kCpu) + tables_ + functions_;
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
  std::string types(runtime_file("types.h"));
  if (has_sizes_) types.append("\n").append(runtime_file("size_types.h"));
  const std::string header = filled_in(
      kHeader, {{"TITLE", commented(features_.empty() ? title : title + " " + features_text(features_))},
                {"VERSION", std::string(version())},
                {"GUARD", upper_case(name_)},
                {"TYPES", types},
                {"DECLARATIONS", declarations}});
  const std::string opening =
      filled_in("/* @SEAL@. */\n#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n", {});
  const std::string body = source();
  destination.add_source(name_ + ".h", header);
  destination.add_source(name_ + ".c", opening + fmt::format("#include \"{}.h\"\n", name_) + body);
  destination.add_source("example.c", example);
  destination.add_source("CMakeLists.txt", filled_in(kCMake, {{"NAME", name_}}) + kCMakeEnding);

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
  if (const std::string doubt = doubt_about_glibc(library); !doubt.empty())
    print_note(fmt::format("note: {}: {}\n", file, doubt));
  destination.add(file, kLibraryFile, library);
}

}  // namespace autotune::exported
