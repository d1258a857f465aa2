find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

# Helpers with no state of the library's. The tools link a copy of their own.
add_library(collate_support STATIC
  base/buffer.c base/cache_folder.c base/cgroup.c base/checksum.c base/convert.c base/dtype.c
  base/error.c base/file.c
  base/input_rules.c base/label_list.c
  base/machine.c base/plugin.c base/spool.c base/string_set.c base/suggest.c base/text.c
  base/thread.c)
target_include_directories(collate_support PUBLIC . include)
target_include_directories(collate_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_include_directories(collate_support SYSTEM PUBLIC ${RANDOM123_INCLUDE_DIR})
target_link_libraries(collate_support PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

add_library(collate_objects OBJECT
  backend/backend.c
  base/cancel.c base/json_build.c base/json_file.c base/log.c base/memory.c base/names.c
  base/option_parse.c base/options.c
  codec/raw.c codec/table.c
  convert/auto_index.c convert/call.c
  cpu/cpu.c cpu/fft_plan.c cpu/instance.c cpu/kernels.c cpu/lanes/plain.c
  cpu/ops/convolve.c cpu/ops/features.c cpu/ops/frame_edits.c cpu/ops/gather.c cpu/ops/pad.c
  cpu/ops/resample.c cpu/ops/spectrum.c cpu/ops/sum.c
  dataset/dataset.c dataset/guard.c dataset/lookup.c dataset/path_list.c dataset/pour.c dataset/reader.c dataset/record.c
  dataset/schema.c dataset/selection.c dataset/source.c dataset/subset.c dataset/verify.c
  dataset/weights.c
  formats/hdf5_access.c formats/table.c
  formats/hdf5/bounds.c formats/hdf5/cell.c formats/hdf5/columns.c formats/hdf5/fields.c
  formats/hdf5/file.c formats/hdf5/heap.c formats/hdf5/index.c formats/hdf5/layout.c
  formats/hdf5/lzf.c formats/hdf5/names.c formats/hdf5/object.c formats/hdf5/references.c
  formats/hdf5/shape.c
  formats/hdf5/source.c formats/hdf5/table.c formats/hdf5/tree.c formats/hdf5/type.c
  formats/hdf5/virtual.c formats/hdf5/walk.c
  formats/native/directory.c formats/native/format.c formats/native/index.c
  formats/native/places.c formats/native/remote.c formats/native/shards.c
  io/copy_cache.c io/hold.c io/local.c io/record_cache.c io/remote.c
  loader/batch.c loader/bounds.c loader/collator.c loader/deal.c loader/describe.c loader/layout.c
  loader/loader.c loader/lookahead.c loader/numbers.c loader/planning.c loader/pool.c
  loader/resident.c loader/ring.c loader/setup.c loader/slot.c
  loader/decoding.c loader/filling.c loader/placing.c
  plan/cursor.c plan/dealer.c plan/edges.c plan/own_batches.c plan/packer.c plan/plan.c
  plan/progress.c plan/recipe.c plan/roster.c plan/schedule.c plan/shuffle.c plan/state.c
  transforms/channel.c transforms/clock.c transforms/crop.c transforms/features.c
  transforms/fft_mag.c transforms/level.c transforms/list.c transforms/mask.c
  transforms/mel_filters.c transforms/mix.c transforms/multi_hot.c transforms/normalize.c
  transforms/one_of.c
  transforms/partner.c transforms/pipeline.c transforms/resample.c transforms/reverb.c
  transforms/speed.c transforms/stack.c transforms/substitute.c transforms/table.c
  transforms/walk.c transforms/warp.c
  writer/audio_fields.c writer/classes.c writer/coding.c writer/column.c writer/container.c
  writer/derive.c writer/growth.c writer/index_builder.c writer/index_file.c writer/index_schema.c
  writer/merge.c writer/merge_column.c writer/prepared.c writer/private.c writer/shard_file.c
  writer/staging.c writer/stored_file.c writer/writer.c)
target_include_directories(collate_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(collate_objects PUBLIC collate_support HDF5::HDF5 PkgConfig::JANSSON)
# With errno to set, a square root is not vectorised.
set_source_files_properties(cpu/lanes/plain.c PROPERTIES COMPILE_OPTIONS -fno-math-errno)

add_subdirectory(group)
add_subdirectory(io/http)

if(COLLATE_X86)
  target_sources(collate_support PRIVATE base/checksum_avx2.c)
  target_sources(collate_objects PRIVATE cpu/avx2.c cpu/lanes/avx2.c cpu/lanes/avx512.c)
  set_source_files_properties(base/checksum_avx2.c cpu/avx2.c
                              PROPERTIES COMPILE_OPTIONS "${COLLATE_AVX2_FLAGS}")
  set_source_files_properties(cpu/lanes/avx2.c PROPERTIES COMPILE_OPTIONS
                              "${COLLATE_AVX2_FLAGS};-fno-math-errno")
  set_source_files_properties(cpu/lanes/avx512.c PROPERTIES COMPILE_OPTIONS
    "${COLLATE_AVX2_FLAGS};-mavx512f;-mavx512dq;-mprefer-vector-width=512;-fno-math-errno")
endif()

add_library(collate SHARED)
target_link_libraries(collate PRIVATE collate_objects)
target_include_directories(collate INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# It is never unloaded: it has an exit handler, and a stalled read can outlast its loader.
target_link_options(collate PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                    LINKER:-z,nodelete)
set_target_properties(collate PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(collate-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(collate.pc.in collate.pc @ONLY)

install(TARGETS collate EXPORT collate)
install(FILES include/collate.h TYPE INCLUDE)
install(EXPORT collate NAMESPACE collate:: FILE collate-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/collate)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/collate-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/collate)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/collate.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
