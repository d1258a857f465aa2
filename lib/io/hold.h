/* Remote bytes that have been asked for ahead of their use.
 *
 * A hold is a list of ranges that stay in memory until it is released. Holds on the same shelf
 * share what they both have: that is how a worker finds what the look-ahead has asked for, and how
 * a record that comes twice is fetched once. One thread at a time uses a hold, and any its shelf.
 */
#pragma once

#include "base/buffer.h"
#include "io/remote.h"

/* A value's stored bytes. Ranges count from its start, and are of whole blocks of checksums. */
typedef struct {
    const remote_folder *folder; /* these two outlive the hold */
    const uint64_t *checksums;
    char file[32];
    int64_t offset, bytes;
} remote_value;

typedef struct shelf shelf;

/* All zeros is an empty one. */
typedef struct {
    shelf *shelf; /* or NULL */
    buffer parts;
} hold;

collate_status shelf_create(shelf **shelf, collate_error *error);
/* After its holds were released. Takes NULL. */
void shelf_destroy(shelf *shelf);
/* Of all requests that its holds have sent and still have. */
int64_t shelf_bytes(const shelf *shelf);

/* Sends nothing yet. */
collate_status hold_add(hold *hold, const remote_value *value, int64_t low, int64_t high,
                        collate_error *error);
bool hold_has(const hold *hold, const remote_value *value, int64_t low, int64_t high);
int64_t hold_unsent_bytes(const hold *hold);
/* Asks for what is neither on its way nor in the cache, with one request for neighbours. */
collate_status hold_send(hold *hold, collate_error *error);
/* Waits for a range that it has and has sent, and verifies it. */
collate_status hold_read(hold *hold, const remote_value *value, int64_t low, int64_t high,
                         char *into, const atomic_bool *is_cancelled, collate_error *error);
/* Leaves it empty, and cancels what nobody else has. */
void hold_release(hold *hold);
void hold_free(hold *hold);
