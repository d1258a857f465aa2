# One program for the host and for Arm. `run` drives both.
add_executable(backend-cases test_across.c ../backend/pad_cases.c ../backend/test_pad.c
               ../backend/transform_cases.c ../harness/compare.c ../harness/corpus.c
               ../harness/harness.c)
target_include_directories(backend-cases PRIVATE ..)
target_compile_definitions(backend-cases PRIVATE TEST_SOURCES="${PROJECT_SOURCE_DIR}/tests")
target_compile_options(backend-cases PRIVATE ${test_flags})
target_link_libraries(backend-cases PRIVATE collate_objects plain_runner)

# `run` compiles without optimising, which is quick. What touches every sample is as in a release.
if(CMAKE_CROSSCOMPILING)
  set(lib ${PROJECT_SOURCE_DIR}/lib)
  file(GLOB_RECURSE arithmetic ${lib}/cpu/*.c ${lib}/base/checksum.c ${lib}/base/convert.c)
  set_property(SOURCE ${arithmetic} DIRECTORY ${lib} APPEND PROPERTY COMPILE_OPTIONS -O3)
  target_compile_options(backend-cases PRIVATE -O1)
endif()
