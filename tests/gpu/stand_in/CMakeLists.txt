# A libcuda.so.1 for machines with no GPU, and a libnvrtc that passes it the source. Never installed.
# They are built against the toolkit's own headers, which so check the numbers that the product spells out.

find_path(CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
find_library(REAL_NVRTC nvrtc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES lib64 lib)
# Clang does not check the alignment of a vector that is copied whole.
find_program(STAND_IN_COMPILER g++)
if(NOT CUDA_HEADERS OR NOT REAL_NVRTC OR NOT STAND_IN_COMPILER)
  return()
endif()
file(STRINGS ${CUDA_HEADERS}/cuda.h version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9][0-9]" major "${version}")

function(stand_in_library name soversion)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${soversion} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand_in)
  target_include_directories(stand_in_${name} SYSTEM PRIVATE ${CUDA_HEADERS})
  # The fortified longjmp refuses to jump between stacks.
  target_compile_options(stand_in_${name} PRIVATE -O1 -U_FORTIFY_SOURCE)
  # Like a real driver it has no sanitizer, which could not follow those jumps.
  target_compile_options(stand_in_${name} PRIVATE -fno-sanitize=all)
  target_link_libraries(stand_in_${name} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

stand_in_library(nvrtc ${major} nvrtc.cpp)
target_compile_definitions(stand_in_nvrtc PRIVATE REAL_NVRTC="${REAL_NVRTC}")
stand_in_library(cuda 1 driver.cpp host_kernel.cpp)
target_compile_definitions(stand_in_cuda PRIVATE
  HOST_COMPILER="${STAND_IN_COMPILER}" PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.h")

add_dependencies(test_gpu stand_in_nvrtc stand_in_cuda)
target_compile_definitions(test_gpu PRIVATE
  STAND_IN_DRIVER="$<TARGET_SONAME_FILE:stand_in_cuda>" STAND_IN_NVRTC="$<TARGET_SONAME_FILE:stand_in_nvrtc>")
