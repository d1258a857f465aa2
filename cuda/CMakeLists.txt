# The emulator builds the same sources, so it is told of them.
set(host_sources buffer.c context.c fft.c instance.c library.c nccl_engine.c plugin.c stage.c)
set(kernel_sources convolve.cu decode.cu features_bins.cu features_frames.cu frame_edits.cu
                   gather.cu pad.cu pad_time_major.cu resample.cu spectrum.cu sum.cu)
list(TRANSFORM host_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(TRANSFORM kernel_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ops/)
set(COLLATE_CUDA_HOST_SOURCES ${host_sources} PARENT_SCOPE)
set(COLLATE_CUDA_KERNEL_SOURCES ${kernel_sources} PARENT_SCOPE)
if(COLLATE_SANITIZE)
  return() # the CUDA runtime does not work under the host's sanitizers
endif()

add_library(collate_kernels STATIC ${kernel_sources})
target_include_directories(collate_kernels PUBLIC .)
target_link_libraries(collate_kernels PUBLIC collate_support CUDA::cudart_static)
# A spill or a local array would cost these kernels their bandwidth.
target_compile_options(collate_kernels PRIVATE -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(COLLATE_WERROR)
  target_compile_options(collate_kernels PRIVATE --Werror=all-warnings)
endif()

add_library(collate-cuda MODULE ${host_sources})
target_link_libraries(collate-cuda PRIVATE collate_kernels ${CMAKE_DL_LIBS})
target_link_options(collate-cuda PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
install(TARGETS collate-cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

if(COLLATE_TESTS)
  add_executable(pad-bench pad_bench.c)
  target_link_libraries(pad-bench PRIVATE collate_kernels)
  set_target_properties(pad-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
