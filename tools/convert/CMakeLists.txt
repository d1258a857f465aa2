pkg_check_modules(CONVERT REQUIRED IMPORTED_TARGET sndfile soxr libarchive zlib)
find_library(CSV_LIBRARY csv REQUIRED)

# Everything but main, so that the fuzz targets can link it too.
add_library(collate_convert STATIC
  arena.c audio.c cells.c classes.c conversion.c input.c item.c keyed_list.c keys.c names.c
  output.c pool.c prepare.c progress.c samples.c shapes.c source.c strided.c survey.c text_file.c
  tokens.c
  formats/csv_rows.c formats/dataset.c formats/folder.c formats/table.c)
target_link_libraries(collate_convert PUBLIC collate_tools_common PkgConfig::CONVERT ${CSV_LIBRARY})

add_executable(collate-convert main.c)
target_link_libraries(collate-convert PRIVATE collate_convert)
install(TARGETS collate-convert)
