cmake_minimum_required(VERSION 3.22)

file(STRINGS lib/include/collate.h version_line REGEX "define COLLATE_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(libcollate VERSION ${version} LANGUAGES C)

option(COLLATE_CUDA "Build the CUDA plug-in if nvcc is found" ON)
option(COLLATE_TOOLS "Build collate-convert, collate-inspect and collate-bench" ON)
option(COLLATE_TESTS "Build the tests" OFF)
option(COLLATE_WERROR "Treat warnings as errors" OFF)
set(COLLATE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Flags.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_subdirectory(lib)
if(COLLATE_TOOLS)
  add_subdirectory(tools)
endif()
