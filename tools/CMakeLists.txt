add_library(collate_tools_common STATIC common/command.c)
target_include_directories(collate_tools_common PUBLIC .)
target_link_libraries(collate_tools_common PUBLIC collate collate_support PkgConfig::JANSSON)
add_subdirectory(convert)
