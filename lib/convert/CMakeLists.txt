pkg_check_modules(CONVERT REQUIRED IMPORTED_TARGET sndfile soxr libarchive zlib)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB formats CONFIGURE_DEPENDS formats/*.c)

# Apart from the plug-in, so that the fuzz targets can link it too.
add_library(collate_convert STATIC
  archive.c arena.c audio.c cells.c classes.c conversion.c files.c input.c item.c keyed_list.c
  keys.c names.c output.c pool.c prepare.c request.c roles.c samples.c shapes.c strided.c
  survey.c text_file.c tokens.c
  ${formats}
  pickle/array.c pickle/fields.c pickle/globals.c pickle/layouts.c pickle/machine.c pickle/npy.c
  pickle/object.c pickle/record.c pickle/torch.c)
target_link_libraries(collate_convert PUBLIC collate collate_support PkgConfig::JANSSON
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
