# The stand-in runtime, and the plug-in built against it. Neither is ever installed.
add_library(cuda-emulator SHARED memory.cpp runtime.cpp streams.cpp threads.cpp)
target_include_directories(cuda-emulator PUBLIC . ${PROJECT_SOURCE_DIR}/cuda)
target_include_directories(cuda-emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda-emulator PRIVATE Threads::Threads)
# Calls within it and to it must not go to a real CUDA runtime, which PyTorch loads globally.
target_link_options(cuda-emulator PRIVATE LINKER:-Bsymbolic LINKER:--default-symver)
target_sources(cuda-emulator PRIVATE queries.cpp)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  target_sources(cuda-emulator PRIVATE nccl.cpp nccl_board.cpp)
  target_include_directories(cuda-emulator SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(cuda-emulator PRIVATE collate_support)
endif()

# Compiles .cu files with the host's compiler. Each is included by a .cpp file, because a source
# has one language in a directory.
function(add_emulated_kernels target)
  foreach(source ${ARGN})
    get_filename_component(name ${source} NAME_WE)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${name}_emulated.cpp)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT
         "#include \"shim.h\"\n#include \"${source}\" // NOLINT(bugprone-suspicious-include)\n")
    target_sources(${target} PRIVATE ${wrapper})
  endforeach()
  # TSan cannot follow the fibers, and kernels run under the emulator's one lock anyway.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=thread>)
  target_link_libraries(${target} PUBLIC cuda-emulator collate_support)
endfunction()
target_compile_options(cuda-emulator PRIVATE -fno-sanitize=thread)

pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3f)
target_sources(cuda-emulator PRIVATE cufft.cpp)
target_link_libraries(cuda-emulator PRIVATE PkgConfig::FFTW)

add_library(emulated_kernels STATIC)
add_emulated_kernels(emulated_kernels ${COLLATE_CUDA_KERNEL_SOURCES})

add_library(collate-cuda-emulated MODULE ${COLLATE_CUDA_HOST_SOURCES})
target_compile_definitions(collate-cuda-emulated PRIVATE STAND_IN_LIBRARY="libcuda-emulator.so")
target_link_libraries(collate-cuda-emulated PRIVATE emulated_kernels ${CMAKE_DL_LIBS})
target_link_options(collate-cuda-emulated PRIVATE LINKER:--no-undefined)

add_executable(pad-bench-emulated ${PROJECT_SOURCE_DIR}/cuda/pad_bench.c)
target_link_libraries(pad-bench-emulated PRIVATE emulated_kernels)
