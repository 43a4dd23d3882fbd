# The programs behind the benchmarks and scripts/gpu-check, a folder each. They are built only on request,
# and each exists only where the libraries that it races are installed.

file(GLOB sources CONFIGURE_DEPENDS common/*.cpp)
add_library(bench_common STATIC EXCLUDE_FROM_ALL ${sources})
compile_by_folder(bench_common)
target_include_directories(bench_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_common PUBLIC autotune_measure)

# Any further arguments are libraries.
function(bench_program name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name} EXCLUDE_FROM_ALL ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE bench_common ${ARGN})
endfunction()

bench_program(gpu_check check)
compile_by_folder(gpu_check)
target_include_directories(gpu_check PRIVATE ${PROJECT_SOURCE_DIR}/tests) # for the stand-in's layouts
bench_program(stand_in_device device)
bench_program(bench_logs logs)
bench_program(bench_roofline roofline)
bench_program(bench_search recorded autotune_search)

# scripts/bench/onednn installs it there.
find_package(dnnl 3 QUIET CONFIG PATHS ${PROJECT_BINARY_DIR}/onednn NO_DEFAULT_PATH)
if(dnnl_FOUND)
  bench_program(bench_onednn cpu DNNL::dnnl)
  target_compile_definitions(bench_onednn PRIVATE OPENBLAS_LIBRARY="${PROJECT_BINARY_DIR}/openblas/lib/libopenblas.so.0")
  # By flag, since the libgomp to load is the one that came with oneDNN, not the one that FindOpenMP names.
  target_compile_options(bench_onednn PRIVATE -fopenmp)
  target_link_options(bench_onednn PRIVATE -fopenmp)
endif()

find_library(CLBLAST_LIBRARY clblast)
find_library(OPENCL_LIBRARY OpenCL)
if(CLBLAST_LIBRARY AND OPENCL_LIBRARY)
  bench_program(bench_clblast opencl ${CLBLAST_LIBRARY} ${OPENCL_LIBRARY})
  target_compile_definitions(bench_clblast PRIVATE CL_TARGET_OPENCL_VERSION=120)
endif()

find_package(Threads REQUIRED)
find_package(CUDAToolkit QUIET)
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(TARGET CUDA::cublasLt AND CUDNN_LIBRARY AND CUDNN_INCLUDE_DIR)
  bench_program(bench_cuda cuda CUDA::cudart_static CUDA::cublasLt ${CUDNN_LIBRARY})
  target_include_directories(bench_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
endif()
