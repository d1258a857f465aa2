# Compiler, linker and output settings that every target shares.
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF) # also puts -std into compile_commands.json, for clang-tidy
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${bin_to_lib}")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

set(warnings -Wall -Wextra -Wshadow=local -Wconversion -Wformat=2 -Wvla)
if(CMAKE_C_COMPILER_ID MATCHES Clang)
  list(REMOVE_ITEM warnings -Wshadow=local)
  list(APPEND warnings -Wno-format-nonliteral)
endif()
if(COLLATE_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${warnings}>"
                    "$<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>")
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE> _FILE_OFFSET_BITS=64)

if(COLLATE_SANITIZE)
  add_compile_options(-fsanitize=${COLLATE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COLLATE_SANITIZE})
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(COLLATE_X86 ON)
  set(COLLATE_AVX2_FLAGS -mavx2 -mfma -mf16c)
endif()
