/* For remote records: a queue of steps between the cursor and the ring. Each step's bytes are asked
 * for when it is dealt, so they have arrived by the time that a worker reads them. */
#pragma once

#include "loader/deal.h"

typedef struct lookahead lookahead;

typedef struct {
    const setup *setup; /* these two are borrowed */
    cursor *cursor;
    int slots;          /* of the ring */
    int64_t most_bytes; /* the batches in the ring count, but are fetched even past it */
    bool has_cache;
} lookahead_config;

/* Gives NULL if no dataset is remote. Call lookahead_destroy afterwards, even after a failure. */
collate_status lookahead_create(const lookahead_config *config, lookahead **lookahead,
                                collate_error *error);
/* After the ring. This and the next two take NULL. */
void lookahead_destroy(lookahead *lookahead);
/* For the ring's readers. */
shelf *lookahead_shelf(const lookahead *lookahead);
/* Forgets all steps, as the cursor is about to. It must not overlap lookahead_deal. */
void lookahead_clear(lookahead *lookahead);

/* In place of deal_rows. */
void lookahead_deal(lookahead *lookahead, slot *slot);
