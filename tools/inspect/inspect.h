/* The subcommands of collate-inspect. */
#pragma once

#include "common/command.h"

typedef struct {
    const char *path;
    const collate_options *options;
    bool json, values;
    int64_t steps; /* the most to dump */
} inspection;

collate_status inspect_info(const inspection *inspection, collate_error *error);
collate_status inspect_verify(const inspection *inspection, collate_error *error);
collate_status inspect_dump(const inspection *inspection, collate_error *error);
