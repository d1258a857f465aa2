#include "plan/roster.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "plan/shuffle.h"

static bool passes(roster *roster, const roster_config *config, const length_source *lengths,
                   int64_t record) {
    for (int i = 0; i < config->filter_count; i++) {
        const length_filter *filter = &config->filters[i];
        int64_t length = length_of(lengths, filter->field, record, LENGTH_STORED);
        if (length < filter->least || length > filter->most) {
            ++*(length < filter->least ? &roster->too_short : &roster->too_long);
            return false;
        }
    }
    return true;
}

static void keep_part(roster *roster, const roster_config *config, const length_source *lengths,
                      int64_t part) {
    int64_t first = roster->kept, from = config->part_offsets[part];
    int64_t end =
        config->weights && config->weights[part] == 0 ? from : config->part_offsets[part + 1];
    if (!roster->records)
        roster->kept += end - from;
    for (int64_t record = from; roster->records && record < end; record++)
        if (passes(roster, config, lengths, record))
            roster->records[roster->kept++] = (uint32_t)record;
    roster->parts[part] = (roster_part){first, roster->kept - first, roster->kept - first};
}

/* Rounds the running total, so that the shares add up to the records that are kept. */
static collate_status share_out(roster *roster, const roster_config *config, collate_error *error) {
    double total = 0, so_far = 0;
    for (int64_t i = 0; i < roster->part_count; i++)
        total += config->weights[i];
    roster->entries = 0;
    for (int64_t i = 0; i < roster->part_count; i++) {
        roster_part *part = &roster->parts[i];
        if (config->weights[i] == 0)
            continue;
        if (part->kept == 0)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "option weights: the filter leaves no record of dataset %" PRId64
                        " (counting from 1). Give it the weight 0, or widen the filter.",
                        i + 1);
        so_far += config->weights[i];
        part->share = size_max(llround(so_far / total * (double)roster->kept) - roster->entries, 1);
        roster->entries += part->share;
        roster->repeats |= part->share > part->kept;
        if (part->share % part->kept == 0)
            continue;
        roster->varies = true;
        if (config->shuffle)
            shuffle_by_stream(roster->records + part->first, part->kept,
                              random_start(config->seed, 0, i, RANDOM_MIX));
    }
    return COLLATE_OK;
}

collate_status roster_make(roster *self, const roster_config *config, const length_source *lengths,
                           collate_error *error) {
    *self = (roster){.parts = calloc((size_t)config->part_count, sizeof *self->parts),
                     .part_count = config->part_count,
                     .stored = config->part_offsets[config->part_count]};
    bool is_listed = config->filter_count > 0 || config->weights;
    if (is_listed)
        self->records = malloc((size_t)self->stored * sizeof *self->records);
    if (!self->parts || (is_listed && !self->records))
        return FAIL_MEMORY(error);
    for (int64_t part = 0; part < config->part_count; part++)
        keep_part(self, config, lengths, part);
    self->entries = self->kept;
    if (self->kept == 0)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "the filter leaves no record: %" PRId64 " are too short and %" PRId64
                    " too long",
                    self->too_short, self->too_long);
    return config->weights ? share_out(self, config, error) : COLLATE_OK;
}

void roster_free(roster *self) {
    free(self->parts);
    free(self->records);
    *self = (roster){0};
}

void roster_walk_on(roster_walk *walk) {
    const roster_part *part = &walk->roster->parts[walk->next_part++];
    if (part->share == 0)
        return;
    walk->first = part->first;
    walk->end = part->first + part->kept;
    walk->at = part->first + walk->epoch % part->kept * (part->share % part->kept) % part->kept;
    walk->left = part->share;
}
