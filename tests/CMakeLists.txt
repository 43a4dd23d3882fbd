# tests/FOLDER holds the unit tests of src/FOLDER, as one executable: test_FOLDER.

find_package(doctest REQUIRED)

add_library(test_main STATIC common/main.cpp)
target_include_directories(test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_main PUBLIC doctest::doctest autotune_support)
target_compile_definitions(test_main PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  AUTOTUNE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Any arguments after the folder name the further libraries that its tests need.
function(autotune_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  set(libraries ${ARGN})
  if(TARGET autotune_${folder})
    list(PREPEND libraries ${folder})
  endif()
  list(TRANSFORM libraries PREPEND autotune_)
  add_executable(test_${folder} ${sources})
  compile_by_folder(test_${folder})
  target_compile_options(test_${folder} PRIVATE $<$<NOT:$<STREQUAL:${AUTOTUNE_INSTRUMENT},unit>>:-O1>)
  target_link_libraries(test_${folder} PRIVATE test_main ${libraries})
  add_test(NAME ${folder} COMMAND test_${folder})
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT AUTOTUNE=$<TARGET_FILE:autotune>)
  if("$ENV{CI}" STREQUAL "true") # where everything is installed, so a skip hides a fault
    set_tests_properties(${folder} PROPERTIES FAIL_REGULAR_EXPRESSION "MESSAGE: skipped")
  endif()
endfunction()

autotune_test(support)
autotune_test(runtime)
autotune_test(target)
autotune_test(ir)
autotune_test(space)
autotune_test(task)
autotune_test(log)
autotune_test(workload)
autotune_test(onnx model)
autotune_test(model)
autotune_test(schedule measure)
autotune_test(codegen measure)
autotune_test(worker)
autotune_test(measure)
autotune_test(search)
autotune_test(tune)
autotune_test(report)
autotune_test(compile)

autotune_test(fuzz run report)
add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/driver/fuzzer.cpp fuzz/readers.cpp)
target_include_directories(fuzzer PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(fuzzer PRIVATE AUTOTUNE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzzer PRIVATE autotune_run autotune_report -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# tests/gpu runs the GPU kernels on whatever can run them here.
autotune_test(gpu run diagnose)
set_tests_properties(gpu PROPERTIES COST 100) # the longest, so it starts first
add_subdirectory(gpu/stand_in)
if(CUDA_HEADERS)
  target_include_directories(test_measure SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
