/* The subcommands of collate-inspect. */
#pragma once

#include "common/command.h"

typedef struct {
    const char *path, *output;
    collate_options *options;
    bool json, values;
    int64_t step, steps; /* the first to load, and the most */
} inspection;

collate_status inspect_info(const inspection *inspection, collate_error *error);
collate_status inspect_verify(const inspection *inspection, collate_error *error);
collate_status inspect_dump(const inspection *inspection, collate_error *error);
collate_status inspect_stats(const inspection *inspection, collate_error *error);
collate_status inspect_draw(const inspection *inspection, collate_error *error);
