# In a wheel the install prefix is the package's folder, so lib/ and bin/ land inside it.
# Any other build makes an importable package in python/ of the build folder, and installs nothing.
if(SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    message(STATUS "Leaving out the Python package: no Python 3.10 or later with its headers")
    return()
  endif()
endif()

set(package ${PROJECT_BINARY_DIR}/python/libcollate)
add_library(collate_python MODULE
  native/convert.c native/dataset.c native/dlpack.c native/errors.c native/group.c native/handle.c
  native/loader.c native/module.c native/options.c native/records.c native/row_reader.c
  native/tensor.c native/writer.c)
target_compile_definitions(collate_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(collate_python PRIVATE collate collate_support Python::Module)
set_target_properties(collate_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")

if(SKBUILD)
  # A wheel cannot hold the symbolic links of a versioned library.
  set_property(TARGET collate PROPERTY VERSION)
  set_property(TARGET collate PROPERTY SOVERSION)
  install(TARGETS collate_python DESTINATION .)
else()
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/libcollate
       libcollate/*.py libcollate/*.pyi libcollate/py.typed)
  file(MAKE_DIRECTORY ${package})
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/libcollate/${module} ${package}/${module} SYMBOLIC)
  endforeach()
endif()
