#include "plan/progress.h"

collate_status progress_add(progress *progress, const tally *more, collate_error *error) {
    bool is_empty = true;
    for (int i = 0; i < more->edges.count; i++)
        is_empty &= more->counts[i] == 0;
    if (is_empty)
        return COLLATE_OK;
    int64_t count = BUFFER_COUNT(progress->tallies, tally);
    tally *last = count ? BUFFER_ITEMS(progress->tallies, tally) + count - 1 : NULL;
    if (!last || !edges_equal(&last->edges, &more->edges))
        return buffer_append(&progress->tallies, more, sizeof *more, error);
    for (int i = 0; i < more->edges.count; i++)
        last->counts[i] += more->counts[i];
    return COLLATE_OK;
}

void progress_free(progress *self) {
    buffer_free(&self->tallies);
    *self = (progress){0};
}
