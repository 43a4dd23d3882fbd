# What `cmake --install` installs, and the Debian package that `cpack` makes of it.

include(GNUInstallDirs)

set(manual_page ${CMAKE_CURRENT_BINARY_DIR}/autotune.1.gz)
add_custom_command(OUTPUT ${manual_page} DEPENDS autotune manual-page
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual-page $<TARGET_FILE:autotune> ${manual_page} VERBATIM)
add_custom_target(manual_page ALL DEPENDS ${manual_page})

install(TARGETS autotune libautotune)
install(FILES ${PROJECT_BINARY_DIR}/include/autotune.h TYPE INCLUDE)
install(FILES ${manual_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME autotune)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/schemas ${PROJECT_SOURCE_DIR}/examples DESTINATION ${CMAKE_INSTALL_DATADIR}/autotune)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The autotune project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "finds the fastest kernel for each operator of a neural network")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It tunes an ONNX model, a list of operators or your own kernel for a CPU, a CUDA GPU or an
OpenCL device, here or on another machine. It then runs the model, or writes it as a library.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also has ldconfig run
# For `build`, `best --emit` and C kernels. Tuning and running a model need no compiler.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ocl-icd-libopencl1, openssh-client, slurm-client, bash-completion")
include(CPack)
