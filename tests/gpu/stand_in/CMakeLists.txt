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

# What runs a kernel. Whole models spend their time here.
add_library(stand_in_kernels STATIC
  block.cpp counts.cpp faults.cpp guarded_memory.cpp host_kernel.cpp host_source.cpp instructions.cpp)
set_target_properties(stand_in_kernels PROPERTIES UNITY_BUILD ${AUTOTUNE_UNITY} CXX_VISIBILITY_PRESET hidden)
target_include_directories(stand_in_kernels SYSTEM PUBLIC ${CUDA_HEADERS})
target_compile_definitions(stand_in_kernels PRIVATE
  HOST_COMPILER="${STAND_IN_COMPILER}" PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.h")
# The fortified longjmp refuses to jump between stacks, and a sanitizer could not follow those jumps.
target_compile_options(stand_in_kernels PRIVATE -O3 -U_FORTIFY_SOURCE -fno-sanitize=all)
target_link_libraries(stand_in_kernels PRIVATE ${CMAKE_DL_LIBS})

function(stand_in_library name soversion)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${soversion} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand_in)
  target_include_directories(stand_in_${name} SYSTEM PRIVATE ${CUDA_HEADERS})
  # Like a real driver it has no sanitizer.
  target_compile_options(stand_in_${name} PRIVATE -O1 -fno-sanitize=all)
  target_link_options(stand_in_${name} PRIVATE -fno-sanitize=all)
  target_link_libraries(stand_in_${name} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

stand_in_library(nvrtc ${major} nvrtc.cpp)
target_compile_definitions(stand_in_nvrtc PRIVATE REAL_NVRTC="${REAL_NVRTC}")
stand_in_library(cuda 1 driver.cpp graphs.cpp streams.cpp)
target_link_libraries(stand_in_cuda PRIVATE stand_in_kernels)

add_dependencies(test_gpu stand_in_nvrtc stand_in_cuda)
target_compile_definitions(test_gpu PRIVATE
  STAND_IN_DRIVER="$<TARGET_SONAME_FILE:stand_in_cuda>" STAND_IN_NVRTC="$<TARGET_SONAME_FILE:stand_in_nvrtc>")

# The stand-in's own tests.
add_executable(test_stand_in tests/counts_test.cpp tests/instructions_test.cpp)
set_target_properties(test_stand_in PROPERTIES UNITY_BUILD ${AUTOTUNE_UNITY})
target_compile_options(test_stand_in PRIVATE -O0)
target_include_directories(test_stand_in PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_stand_in PRIVATE test_main stand_in_kernels)
add_test(NAME stand_in COMMAND test_stand_in)
add_dependencies(test_stand_in gpu_check) # which tests/cli runs on the stand-in
