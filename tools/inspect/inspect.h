/* The subcommands of collate-inspect. */
#pragma once

#include <jansson.h>

#include "common/command.h"

typedef struct {
    const char *path, *output, *feats;
    collate_options *options;
    bool json, values, overwrite;
    bool has_fields_flag; /* the option fields was set directly, and not in a config file */
    int64_t step, steps;  /* the first to load or -1, and the most */
    int64_t rows;         /* 0 without --rows */
} inspection;

collate_status inspect_info(const inspection *inspection, collate_error *error);
collate_status inspect_plan(const inspection *inspection, collate_error *error);
collate_status inspect_verify(const inspection *inspection, collate_error *error);
collate_status inspect_dump(const inspection *inspection, collate_error *error);
collate_status inspect_stats(const inspection *inspection, collate_error *error);
collate_status inspect_draw(const inspection *inspection, collate_error *error);
collate_status inspect_listen(const inspection *inspection, collate_error *error);

/* For options that the command has changed or will change, where warnings would mislead or come
 * twice. Those about records that are read later still show. */
collate_status inspect_open_quietly(const inspection *inspection, collate_loader **loader,
                                    collate_error *error);
/* Sets a per-field option. */
collate_status inspect_set_for_field(const inspection *inspection, const char *option,
                                     const char *field, const char *value, collate_error *error);
/* The values of NAME_lengths, or NULL if the batch has no such array. */
const int64_t *inspect_lengths(const collate_batch *batch, const char *name);
/* The option transforms, or an empty list. The caller owns it. */
collate_status inspect_transforms(const inspection *inspection, json_t **list,
                                  collate_error *error);

/* Without --step the loader stays where it is, which the option `resume` can have set. */
static inline collate_status inspect_seek(const inspection *inspection, collate_loader *loader,
                                          collate_error *error) {
    int64_t epoch = collate_loader_stats(loader)->epoch;
    return inspection->step < 0 ? COLLATE_OK
                                : collate_loader_seek(loader, epoch, inspection->step, error);
}
