pkg_check_modules(CONVERT REQUIRED IMPORTED_TARGET soxr libarchive libutf8proc zlib)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/(auto_index|call|plugin)\\.c$")

# Apart from the plug-in, so that the fuzz targets can link it too.
add_library(collate_convert STATIC ${sources})
target_link_libraries(collate_convert PUBLIC collate collate_decoders collate_support PkgConfig::JANSSON
                                             PkgConfig::CONVERT ${CSV_LIBRARY})

add_library(collate-convert-plugin MODULE plugin.c)
target_link_libraries(collate-convert-plugin PRIVATE collate_convert)
target_link_options(collate-convert-plugin PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(collate-convert-plugin PROPERTIES
  OUTPUT_NAME collate-convert INSTALL_RPATH $ORIGIN)
install(TARGETS collate-convert-plugin LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

if(EXISTS ${PROJECT_SOURCE_DIR}/tests/fuzz)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fuzz fuzz EXCLUDE_FROM_ALL)
endif()
