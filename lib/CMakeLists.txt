find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

# Helpers with no state of the library's. The tools link a copy of their own.
add_library(collate_support STATIC
  base/buffer.c base/cgroup.c base/checksum.c base/convert.c base/dtype.c base/error.c base/file.c
  base/machine.c base/string_set.c base/suggest.c base/text.c)
target_include_directories(collate_support PUBLIC . include)
target_include_directories(collate_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_include_directories(collate_support SYSTEM PUBLIC ${RANDOM123_INCLUDE_DIR})
target_link_libraries(collate_support PUBLIC Threads::Threads m)

add_library(collate_objects OBJECT
  backend/backend.c
  base/json_build.c base/json_file.c base/log.c base/memory.c base/names.c base/option_parse.c
  base/options.c base/thread.c
  cpu/cpu.c cpu/fft_plan.c cpu/finish.c cpu/kernels.c cpu/lanes/plain.c cpu/resample.c cpu/rows.c
  cpu/spectrogram.c cpu/spectrum.c cpu/transform.c
  dataset/column.c dataset/container.c dataset/dataset.c dataset/draft.c dataset/draft_classes.c
  dataset/format.c dataset/hdf5_access.c dataset/index_read.c dataset/index_write.c dataset/join.c
  dataset/locate.c dataset/path_list.c dataset/reader.c dataset/record.c dataset/schema.c
  dataset/selection.c dataset/shard_files.c dataset/staging.c dataset/verify.c
  dataset/foreign/bounds.c dataset/foreign/cell.c dataset/foreign/columns.c dataset/foreign/fields.c
  dataset/foreign/foreign.c dataset/foreign/heap.c dataset/foreign/index.c dataset/foreign/layout.c
  dataset/foreign/names.c dataset/foreign/object.c dataset/foreign/references.c
  dataset/foreign/shape.c dataset/foreign/source.c dataset/foreign/table.c dataset/foreign/tree.c
  dataset/foreign/type.c dataset/foreign/walk.c
  dataset/foreign/virtual.c
  features/filters.c features/finishing.c features/resampling.c features/spectrogram.c
  loader/assembly.c loader/augmenting.c loader/batch.c loader/blueprint.c loader/bounds.c
  loader/collator.c loader/describe.c loader/fill.c loader/identity.c loader/lay_out.c
  loader/lengths.c loader/loader.c loader/planning.c loader/pool.c loader/resident.c loader/resume.c
  loader/ring.c loader/rows.c loader/sizing.c loader/sources.c loader/spec.c loader/survey.c
  loader/transforms.c
  plan/augment.c plan/cursor.c plan/dealer.c plan/edges.c plan/plan.c plan/progress.c plan/recipe.c
  plan/roster.c plan/schedule.c plan/shuffle.c plan/state.c
  writer/derive.c writer/writer.c)
target_include_directories(collate_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(collate_objects PUBLIC collate_support HDF5::HDF5 PkgConfig::JANSSON
                                             ${CMAKE_DL_LIBS})
# With errno to set, a square root is not vectorised.
set_source_files_properties(cpu/lanes/plain.c PROPERTIES COMPILE_OPTIONS -fno-math-errno)

add_subdirectory(dist)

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
