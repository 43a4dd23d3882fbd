# autotune tune stencil.json --time 30s
# autotune best stencil.log --emit tuned
# cmake -B build && cmake --build build && build/stencil
cmake_minimum_required(VERSION 3.18)
project(stencil CXX)

add_subdirectory(tuned)

add_executable(stencil main.cpp)
target_compile_features(stencil PRIVATE cxx_std_17)
target_link_libraries(stencil PRIVATE autotune_winners)
