set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(tsan_runner STATIC harness/tsan/main.c)
target_include_directories(tsan_runner PUBLIC harness/tsan)
if(COLLATE_SANITIZE MATCHES thread)
  set(runner tsan_runner)
else()
  pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
  set(runner PkgConfig::CRITERION)
endif()

# The library's objects are linked in, so that tests reach its insides and its allocations.
function(add_test_program name)
  add_executable(${name} harness/allocations.c harness/harness.c backend/pad_cases.c
                 backend/test_pad.c backend/test_transforms.c
                 loader/test_lifetime.c loader/test_resident.c loader/test_loader.c
                 faults/faults.c faults/test_closing.c faults/test_scale.c ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE collate_objects ${runner})
  target_link_options(${name} PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=reallocarray
    LINKER:--wrap=strdup,--wrap=strndup,--wrap=asprintf)
  # Criterion's macros
  target_compile_options(${name} PRIVATE -Wno-conversion -Wno-format-nonliteral -Wno-format-security)
endfunction()

add_test_program(collate-tests base/test_options.c dataset/test_writer.c loader/test_collator.c
                 plan/job.c plan/test_epochs.c plan/test_loader_plan.c plan/test_resume.c
                 faults/file_calls.c faults/test_damage.c faults/test_nth.c)
target_compile_definitions(collate-tests PRIVATE TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")
add_executable(print-shuffle plan/print_shuffle.c)
target_link_libraries(print-shuffle PRIVATE collate_objects)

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

add_subdirectory(dist)
