add_executable(collate-convert main.c progress.c signals.c trial.c)
target_link_libraries(collate-convert PRIVATE collate_tools_common)
add_dependencies(collate-convert collate-convert-plugin)
install(TARGETS collate-convert)
