# autotune tune reduction.json --time 30s
# autotune best reduction.log --emit tuned
# cmake -B build && cmake --build build && build/reduction
cmake_minimum_required(VERSION 3.18)
project(reduction C)
find_package(OpenCL REQUIRED)

add_subdirectory(tuned)

add_executable(reduction main.c)
target_link_libraries(reduction PRIVATE autotune_winners OpenCL::OpenCL)
