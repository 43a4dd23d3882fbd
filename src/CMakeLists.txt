# Each folder is a library. What follows USES is all of ours that it may include.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(simdjson REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)
find_library(XGBOOST_LIBRARY xgboost REQUIRED)

function(autotune_library folder)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  add_library(autotune_${folder} STATIC ${sources})
  set_target_properties(autotune_${folder} PROPERTIES LINKER_LANGUAGE CXX OPTIMIZE_DEPENDENCIES ON)
  list(TRANSFORM ARG_USES PREPEND autotune_)
  target_include_directories(autotune_${folder} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(autotune_${folder} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()

llvm_map_components_to_libnames(llvm_libraries X86CodeGen AArch64CodeGen RuntimeDyld TransformUtils)

autotune_library(support PRIVATE simdjson::simdjson Threads::Threads ${CMAKE_DL_LIBS})
autotune_library(runtime PRIVATE Threads::Threads)
autotune_library(target USES support PRIVATE ${HWLOC_LIBRARY})
autotune_library(ir USES support PRIVATE Threads::Threads)
autotune_library(ops USES ir)
autotune_library(space USES support)
autotune_library(task USES ops space)
autotune_library(log USES space target)
autotune_library(frontend USES task log PRIVATE onnx_proto protobuf::libprotobuf)
autotune_library(schedule USES ir space target)
autotune_library(codegen USES ir target PRIVATE ${llvm_libraries})
autotune_library(worker USES target runtime)
autotune_library(measure USES task schedule codegen worker log)
autotune_library(search USES space PRIVATE ${XGBOOST_LIBRARY} Eigen3::Eigen)
autotune_library(tune USES search measure frontend)
autotune_library(report USES log)
autotune_library(deploy USES frontend measure)
autotune_library(diagnose USES tune deploy)

target_link_libraries(autotune_support PUBLIC fmt::fmt)
set_source_files_properties(support/version.cpp PROPERTIES
  COMPILE_DEFINITIONS AUTOTUNE_VERSION="${PROJECT_VERSION}")
# These loops touch every element of every tensor, so they are worth vectorising.
set_source_files_properties(support/seeded.cpp support/dtype.cpp ir/point_evaluator.cpp ir/reference.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=fast")
target_include_directories(autotune_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_include_directories(autotune_worker SYSTEM PRIVATE ${OPENCL_HEADERS})
# An exported LLVM symbol would clash with the LLVM inside an OpenCL driver.
target_link_options(autotune_codegen INTERFACE -Wl,--exclude-libs,ALL -Wl,--gc-sections)
