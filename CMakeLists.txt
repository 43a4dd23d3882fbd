cmake_minimum_required(VERSION 3.25)
project(autotune VERSION 0.1.0 LANGUAGES C CXX)

option(AUTOTUNE_TESTS "Build the tests" ON)
option(AUTOTUNE_DEVICE_ONLY "Build only what a remote device needs: serve, and a doctor that lists devices" OFF)
set(AUTOTUNE_INSTRUMENT "" CACHE STRING "With Clang: unit, address, thread or fuzzer. See scripts/sanitize and scripts/fuzz")
option(AUTOTUNE_UNITY "Compile each folder as one file" ON)
option(AUTOTUNE_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# A host program may load the compiler as part of a shared library.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_RELEASE "-O2")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
# LLVM's static libraries take the default linker many times longer.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold HAVE_MOLD)
if(HAVE_MOLD AND NOT AUTOTUNE_DEVICE_ONLY)
  add_link_options(-fuse-ld=mold)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${AUTOTUNE_WERROR}>:-Werror>)
# GCC 12 reports overlaps that cannot happen inside std::string's operator+ (GCC bug 105329).
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)
endif()

# Clang reports what GCC 12's own stable_sort calls.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>)

# GCC takes a source file that another includes for a header.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

if(AUTOTUNE_DEVICE_ONLY)
  add_compile_options(-ffunction-sections -fdata-sections)
endif()

if(AUTOTUNE_INSTRUMENT)
  # Generated kernels carry no signature for UBSan to check at a call.
  set(memory_checks -fsanitize=address,undefined -fno-sanitize=function -fno-sanitize-recover=all)
  set(flags_for_unit ${memory_checks})
  set(flags_for_address ${memory_checks} -fprofile-instr-generate -fcoverage-mapping)
  set(flags_for_fuzzer ${memory_checks} -fsanitize=fuzzer-no-link)
  set(flags_for_thread -fsanitize=thread)
  add_compile_options(${flags_for_${AUTOTUNE_INSTRUMENT}} -gline-tables-only "SHELL:-mllvm -runtime-counter-relocation")
  add_link_options(${flags_for_${AUTOTUNE_INSTRUMENT}})
  set(CMAKE_CXX_FLAGS_RELEASE "-O1")
  if(AUTOTUNE_INSTRUMENT STREQUAL "unit")
    set(CMAKE_CXX_FLAGS_RELEASE "-O0") # these tests are short, so compiling is most of the time
  endif()
endif()

# The files of a folder share most of their headers and templates, so together they compile in half the time.
function(compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    get_filename_component(folder ${source} DIRECTORY)
    get_filename_component(folder ${folder} NAME)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${AUTOTUNE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

add_subdirectory(src)
add_subdirectory(cmd)
if(AUTOTUNE_DEVICE_ONLY)
  return()
endif()
add_subdirectory(src/python)
add_subdirectory(scripts/bench)
add_subdirectory(scripts/packaging)
if(AUTOTUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
