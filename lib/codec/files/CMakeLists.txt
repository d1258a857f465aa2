pkg_check_modules(DECODERS REQUIRED IMPORTED_TARGET flac libmpg123 ogg opus vorbis sndfile)

add_library(collate_decoders STATIC
  decoder.c flac_file.c mpeg_file.c mpeg_frames.c ogg_file.c ogg_opus.c ogg_vorbis.c
  sample_chunk.c sndfile_file.c view.c)
target_link_libraries(collate_decoders PUBLIC collate_support PRIVATE PkgConfig::DECODERS)
