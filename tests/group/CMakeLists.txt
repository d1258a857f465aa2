# Programs that the tests of this folder launch. They use the library as any program would.
function(add_rank_program name)
  add_executable(${name} rank.c exercise.c ${ARGN})
  target_link_libraries(${name} PRIVATE collate collate_support ${CMAKE_DL_LIBS})
endfunction()

if(TARGET cuda-emulator)
  add_rank_program(group-rank gpu_memory.c)
  target_link_libraries(group-rank PRIVATE cuda-emulator)
  target_compile_definitions(group-rank PRIVATE NCCL_FILE="libcuda-emulator.so")
else()
  add_rank_program(group-rank no_gpu_memory.c)
endif()
if(TARGET collate-cuda)
  add_rank_program(group-rank-gpu gpu_memory.c)
  target_link_libraries(group-rank-gpu PRIVATE CUDA::cudart_static)
  target_compile_definitions(group-rank-gpu PRIVATE NCCL_FILE="libnccl.so.2")
endif()

add_library(many-cores MODULE many_cores.c)

add_executable(train-digits ${PROJECT_SOURCE_DIR}/examples/c/train_digits.c)
target_link_libraries(train-digits PRIVATE collate m)

find_package(MPI 3.0 QUIET COMPONENTS C)
if(TARGET collate-mpi)
  add_executable(own-mpi own_mpi.c)
  target_link_libraries(own-mpi PRIVATE collate MPI::MPI_C)
endif()

target_sources(collate-tests PRIVATE test_group.c)
if(TARGET cuda-emulator AND NCCL_INCLUDE_DIR)
  target_sources(collate-tests PRIVATE test_nccl.c)
endif()
