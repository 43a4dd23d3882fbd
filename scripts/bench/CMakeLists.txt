# The comparison with oneDNN. It exists once scripts/bench/onednn has installed oneDNN in the build folder.

find_package(dnnl 3 QUIET CONFIG PATHS ${PROJECT_BINARY_DIR}/onednn NO_DEFAULT_PATH)
if(NOT dnnl_FOUND)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bench_onednn EXCLUDE_FROM_ALL ${sources})
set_target_properties(bench_onednn PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(bench_onednn PRIVATE autotune_measure autotune_frontend DNNL::dnnl)
# By flag, since the libgomp to load is the one that came with oneDNN, not the one that FindOpenMP names.
target_compile_options(bench_onednn PRIVATE -fopenmp)
target_link_options(bench_onednn PRIVATE -fopenmp)
