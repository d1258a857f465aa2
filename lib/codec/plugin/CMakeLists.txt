pkg_check_modules(FLAC REQUIRED IMPORTED_TARGET flac)

add_library(collate-codecs MODULE file.c flac.c flac_encode.c flac_frames.c plugin.c)
target_link_libraries(collate-codecs PRIVATE collate_decoders PkgConfig::FLAC)
target_link_options(collate-codecs PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS collate-codecs LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
