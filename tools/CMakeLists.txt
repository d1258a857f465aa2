add_library(collate_tools_common STATIC common/command.c common/json.c ../lib/base/json_build.c)
target_include_directories(collate_tools_common PUBLIC .)
target_link_libraries(collate_tools_common PUBLIC collate collate_support PkgConfig::JANSSON)
add_subdirectory(convert)

find_package(PNG 1.6 REQUIRED)
pkg_check_modules(SNDFILE REQUIRED IMPORTED_TARGET sndfile)
add_executable(collate-inspect
  inspect/draw.c inspect/dump.c inspect/info.c inspect/listen.c inspect/main.c inspect/panel.c
  inspect/plan.c inspect/sample.c inspect/stats.c inspect/verify.c)
target_link_libraries(collate-inspect PRIVATE collate_tools_common PNG::PNG PkgConfig::SNDFILE)
install(TARGETS collate-inspect)

add_subdirectory(bench)
