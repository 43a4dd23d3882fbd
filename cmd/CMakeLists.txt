find_path(CLI11_HEADERS CLI/CLI.hpp REQUIRED)

file(GLOB device_sources CONFIGURE_DEPENDS device/*.cpp)
if(AUTOTUNE_DEVICE_ONLY)
  add_executable(autotune main.cpp command.cpp serve.cpp ${device_sources})
  target_link_libraries(autotune PRIVATE autotune_worker)
  # A board's system is often older than the host's, so only the C library is left to it.
  target_link_options(autotune PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections -s)
else()
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(autotune ${sources})
  compile_by_folder(autotune)
  target_link_libraries(autotune PRIVATE autotune_tune autotune_report autotune_run autotune_export autotune_diagnose)
  # So that the linters know how these are compiled.
  add_library(device_commands OBJECT EXCLUDE_FROM_ALL ${device_sources})
  target_link_libraries(device_commands PRIVATE autotune_worker)
endif()
target_include_directories(autotune SYSTEM PRIVATE ${CLI11_HEADERS})
set_target_properties(autotune PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
