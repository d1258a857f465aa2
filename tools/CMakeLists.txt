add_library(collate_tools_common STATIC common/command.c common/json.c ../lib/base/json_build.c)
target_include_directories(collate_tools_common PUBLIC .)
target_link_libraries(collate_tools_common PUBLIC collate collate_support PkgConfig::JANSSON)
add_subdirectory(convert)

add_executable(collate-inspect inspect/main.c inspect/dump.c inspect/info.c inspect/verify.c)
find_package(PNG 1.6 REQUIRED)
target_sources(collate-inspect PRIVATE inspect/draw.c inspect/panel.c inspect/plan.c inspect/stats.c)
target_link_libraries(collate-inspect PRIVATE collate_tools_common PNG::PNG)
install(TARGETS collate-inspect)

add_subdirectory(bench)
