find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(autotune ${sources})
set_target_properties(autotune PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(autotune PRIVATE autotune_tune autotune_report autotune_deploy autotune_diagnose CLI11::CLI11)
