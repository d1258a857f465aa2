set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Criterion's macros draw these warnings.
set(test_flags -Wno-conversion -Wno-format-nonliteral -Wno-format-security)

add_library(plain_runner STATIC harness/runner/main.c)
target_include_directories(plain_runner PUBLIC harness/runner)
if(NOT COLLATE_SANITIZE)
  add_subdirectory(arm)
endif()
if(CMAKE_CROSSCOMPILING)
  return()
endif()

if(COLLATE_SANITIZE MATCHES thread)
  set(runner plain_runner)
else()
  pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
  set(runner PkgConfig::CRITERION)
endif()

# What is the same in both programs is compiled once.
add_library(shared_tests OBJECT harness/allocations.c harness/compare.c harness/corpus.c
            backend/pad_cases.c backend/test_pad.c backend/test_transforms.c
            backend/transform_cases.c
            loader/test_lifetime.c loader/test_resident.c loader/test_loader.c
            loader/test_pieces.c faults/faults.c faults/test_closing.c fuzz/test_lists.c)
target_include_directories(shared_tests PUBLIC .)
target_compile_options(shared_tests PUBLIC ${test_flags})
target_link_libraries(shared_tests PUBLIC collate_objects ${runner})

if(TARGET collate-codecs)
  pkg_check_modules(FLAC REQUIRED IMPORTED_TARGET flac)
  target_sources(shared_tests PRIVATE backend/flac_frames.c backend/test_decode.c
                                      loader/test_gpu_decode.c)
  target_link_libraries(shared_tests PUBLIC PkgConfig::FLAC)
  target_link_options(shared_tests INTERFACE LINKER:--wrap=codec_plugin_load)
  target_compile_definitions(shared_tests INTERFACE CODECS_PLUGIN="$<TARGET_FILE:collate-codecs>")
endif()

# The library's objects are linked in, so that tests reach its insides and its allocations.
function(add_test_program name)
  add_executable(${name} harness/harness.c faults/test_scale.c ${ARGN})
  target_link_libraries(${name} PRIVATE shared_tests collate_objects)
  target_link_options(${name} PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=reallocarray
    LINKER:--wrap=strdup,--wrap=strndup,--wrap=asprintf)
  if(TARGET collate-codecs)
    add_dependencies(${name} collate-codecs)
  endif()
endfunction()

add_test_program(collate-tests base/test_cgroup.c base/test_checksum.c base/test_options.c
                 writer/test_writer.c loader/test_collator.c loader/test_slot.c
                 plan/job.c plan/test_epochs.c plan/test_loader_plan.c plan/test_resume.c
                 faults/file_calls.c faults/test_damage.c faults/test_nth.c)
target_compile_definitions(collate-tests PRIVATE TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_options(collate-tests PRIVATE LINKER:--wrap=H5Fopen,--wrap=H5Fcreate,--wrap=H5Oopen)
add_executable(print-shuffle plan/print_shuffle.c)
target_link_libraries(print-shuffle PRIVATE collate_objects)
if(TARGET collate_decoders)
  add_executable(try-seeks codec/try_seeks.c)
  target_link_libraries(try-seeks PRIVATE collate_decoders)
endif()

if(COLLATE_HAS_CUDA AND COLLATE_X86)
  add_subdirectory(emulator)
  add_library(planted_kernels STATIC)
  add_emulated_kernels(planted_kernels ${CMAKE_CURRENT_SOURCE_DIR}/emulator/planted.cu)
  target_sources(collate-tests PRIVATE cuda/test_conduct.c cuda/test_handover.c
                                       emulator/test_emulator.c)
  target_link_libraries(collate-tests PRIVATE planted_kernels)
  target_compile_definitions(collate-tests PRIVATE
    CUDA_PLUGIN="$<TARGET_FILE:collate-cuda-emulated>" BALLAST_BYTES=256 HAS_EMULATOR)
  add_dependencies(collate-tests collate-cuda-emulated)
endif()

# The same tests for a real GPU. Without one, those that need it are skipped.
if(TARGET collate-cuda)
  add_test_program(collate-gpu-tests cuda/test_handover.c)
  target_link_libraries(collate-gpu-tests PRIVATE CUDA::cudart_static)
  target_compile_definitions(collate-gpu-tests PRIVATE
    CUDA_PLUGIN="$<TARGET_FILE:collate-cuda>" BALLAST_BYTES=1073741824)
  add_dependencies(collate-gpu-tests collate-cuda)
endif()

add_subdirectory(group)

# The leak check guesses where a plug-in's thread-local memory ends, and crashes on a wrong guess.
set(leak_check intercept_tls_get_addr=0)

# Criterion exits 0 if it finds no test, and after a leak unless the sanitizer aborts.
function(register_c_tests name program)
  add_test(NAME ${name} COMMAND ${program} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS c
                       ENVIRONMENT ASAN_OPTIONS=abort_on_error=1:${leak_check}
                       FAIL_REGULAR_EXPRESSION "Sanitizer;Tested: 0 ")
endfunction()

if(COLLATE_SANITIZE MATCHES thread)
  register_c_tests(threads collate-tests loader lifetime handover conduct group nccl closing resident
                   gpu_decode)
  return()
endif()
register_c_tests(library collate-tests --timeout 300)
if(TARGET collate-gpu-tests)
  register_c_tests(real-plugin collate-gpu-tests --timeout 300)
endif()

# `pytest` is whichever is on the PATH when the tests run; tools/check puts its own there.
function(register_pytest name)
  add_test(NAME ${name} COMMAND env pytest --quiet --numprocesses=auto --maxprocesses=4 ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # The tests fill the cores already, so PyTorch's own threads would only spin.
  set_tests_properties(${name} PROPERTIES LABELS python
                       ENVIRONMENT "COLLATE_BUILD=${PROJECT_BINARY_DIR};OMP_NUM_THREADS=1")
endfunction()

if(NOT COLLATE_SANITIZE)
  register_pytest(python --dist=worksteal)
  return()
endif()
# A sanitizer's exit status must not be one that a test expects. Open MPI and Python both leak.
register_pytest(commands tests/convert tests/formats tests/loader tests/group/test_bench.py
                tests/group/test_detection.py tests/group/test_failures.py -k "not mpi"
                --ignore=tests/convert/test_audio_fields.py)
set_property(TEST commands APPEND PROPERTY ENVIRONMENT
             ASAN_OPTIONS=exitcode=99:${leak_check} UBSAN_OPTIONS=exitcode=99)
set(modules collator convert emulated_gpu epochs every_way_in loader messages values write)
list(TRANSFORM modules REPLACE "(.+)" "tests/python/test_\\1.py")
register_pytest(extension ${modules} tests/convert/test_audio_fields.py tests/plan/test_choosing.py)
# The interpreter has neither runtime, and ASan has to find C++'s throw as it starts.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE asan
                OUTPUT_STRIP_TRAILING_WHITESPACE)
set_property(TEST extension APPEND PROPERTY ENVIRONMENT "LD_PRELOAD=${asan} libstdc++.so.6"
             PYTHONMALLOC=malloc ASAN_OPTIONS=exitcode=99:detect_leaks=0 UBSAN_OPTIONS=exitcode=99)
