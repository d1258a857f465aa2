add_executable(collate-bench copy_limit.c main.c measure.c ranks.c report.c workload.c)
target_link_libraries(collate-bench PRIVATE collate_tools_common)
install(TARGETS collate-bench)

# Reports name the commit, so each commit configures the build again.
set(commit unknown)
if(EXISTS ${PROJECT_SOURCE_DIR}/.git) # a file, in a linked worktree
  execute_process(COMMAND git rev-parse --path-format=absolute --git-path logs/HEAD
                  OUTPUT_VARIABLE commit_log WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(EXISTS "${commit_log}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${commit_log})
  execute_process(COMMAND git describe --always --dirty --abbrev=12 OUTPUT_VARIABLE commit
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
set_source_files_properties(report.c PROPERTIES COMPILE_DEFINITIONS COLLATE_COMMIT="${commit}")

# For bench/compare, and not installed.
pkg_check_modules(ALONE REQUIRED IMPORTED_TARGET flac libmpg123)
add_executable(decode-alone ${PROJECT_SOURCE_DIR}/bench/decode_alone.c)
target_link_libraries(decode-alone PRIVATE PkgConfig::ALONE Threads::Threads)
