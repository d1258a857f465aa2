/* The subcommands of collate-inspect. */
#pragma once

#include "common/command.h"

typedef struct {
    const char *path, *output;
    collate_options *options;
    bool json, values;
    int64_t step, steps; /* the first to load or -1, and the most */
} inspection;

collate_status inspect_info(const inspection *inspection, collate_error *error);
collate_status inspect_plan(const inspection *inspection, collate_error *error);
collate_status inspect_verify(const inspection *inspection, collate_error *error);
collate_status inspect_dump(const inspection *inspection, collate_error *error);
collate_status inspect_stats(const inspection *inspection, collate_error *error);
collate_status inspect_draw(const inspection *inspection, collate_error *error);

/* Without --step the loader stays where it is, which the option `resume` can have set. */
static inline collate_status inspect_seek(const inspection *inspection, collate_loader *loader,
                                          collate_error *error) {
    int64_t epoch = collate_loader_stats(loader)->epoch;
    return inspection->step < 0 ? COLLATE_OK
                                : collate_loader_seek(loader, epoch, inspection->step, error);
}
