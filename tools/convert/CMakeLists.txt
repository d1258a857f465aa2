pkg_check_modules(CONVERT REQUIRED IMPORTED_TARGET sndfile soxr libarchive zlib)
find_library(CSV_LIBRARY csv REQUIRED)

# Everything but main, so that the fuzz targets can link it too.
add_library(collate_convert STATIC
  archive.c arena.c audio.c cells.c classes.c conversion.c input.c item.c keyed_list.c keys.c
  names.c output.c pool.c prepare.c progress.c samples.c shapes.c source.c strided.c survey.c
  text_file.c tokens.c trial.c
  formats/csv_rows.c formats/dataset.c formats/folder.c formats/json_fields.c
  formats/json_manifest.c formats/kaldi_ark.c formats/kaldi_lists.c formats/kaldi_location.c
  formats/kaldi_matrix.c formats/lhotse.c formats/table.c formats/webdataset.c
  pickle/array.c pickle/fields.c pickle/globals.c pickle/layouts.c pickle/machine.c pickle/npy.c
  pickle/object.c pickle/record.c pickle/torch.c)
target_link_libraries(collate_convert PUBLIC collate_tools_common PkgConfig::CONVERT ${CSV_LIBRARY})

add_executable(collate-convert main.c)
target_link_libraries(collate-convert PRIVATE collate_convert)
install(TARGETS collate-convert)

if(EXISTS ${PROJECT_SOURCE_DIR}/tests/fuzz)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fuzz fuzz EXCLUDE_FROM_ALL)
endif()
