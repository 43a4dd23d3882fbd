# The Python package is the folder autotune/, with the program and the library put into it.

# Only a wheel asks for this component. It takes the Python files straight from here.
install(PROGRAMS $<TARGET_FILE:autotune> DESTINATION autotune/bin COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:libautotune> DESTINATION autotune/lib RENAME libautotune.so COMPONENT python EXCLUDE_FROM_ALL)

# The same as links, so that PYTHONPATH=build/python uses the checkout as it is.
set(package ${PROJECT_BINARY_DIR}/python/autotune)
file(MAKE_DIRECTORY ${package}/bin ${package}/lib)
file(GLOB modules CONFIGURE_DEPENDS autotune/*.py autotune/py.typed)
foreach(module IN LISTS modules)
  get_filename_component(name ${module} NAME)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/autotune ${package}/bin/autotune SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/libautotune.so ${package}/lib/libautotune.so SYMBOLIC)
