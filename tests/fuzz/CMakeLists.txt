# Built only on request, by run.py, which picks clang and the flags.
add_library(fuzz_harness OBJECT harness.c)
target_link_libraries(fuzz_harness PUBLIC collate_convert)

foreach(name ark audio arrays pickle tar text)
  add_executable(fuzz-${name} ${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE fuzz_harness)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endforeach()

find_package(HDF5 REQUIRED COMPONENTS C)
foreach(name heap lzf)
  add_executable(fuzz-${name} ${name}.c ${PROJECT_SOURCE_DIR}/lib/formats/hdf5/${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE collate_convert HDF5::HDF5)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endforeach()

set(flac_sources flac.c flac_encode.c flac_frames.c)
list(TRANSFORM flac_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/codec/plugin/)
add_executable(fuzz-frames frames.c ${flac_sources})
target_link_libraries(fuzz-frames PRIVATE collate_decoders)
target_link_options(fuzz-frames PRIVATE -fsanitize=fuzzer)

# No target reaches the loader or a dataset, which take long to instrument.
if(CMAKE_C_FLAGS MATCHES -fsanitize=fuzzer)
  set(unreached backend cpu dataset formats group io loader plan transforms)
  list(TRANSFORM unreached REPLACE ".+" ${PROJECT_SOURCE_DIR}/lib/\\0/*.c)
  file(GLOB_RECURSE unreached ${unreached})
  set_property(SOURCE ${unreached} TARGET_DIRECTORY collate_objects APPEND
               PROPERTY COMPILE_OPTIONS -O0 -fno-sanitize=all)
endif()
