/* The ring of slots, and the workers that fill them.
 *
 * The caller's thread puts an empty batch into each free slot, and takes the slots out in the same
 * order. One worker at a time lays out the next slot; then all workers share its rows, so the first
 * batch comes as soon as it can and a short ring keeps many workers busy. A worker takes the lock
 * to join a slot and to leave it, never for a row. */
#pragma once

#include "loader/slot.h"

typedef struct ring ring;

/* Fills in the recipe of the next batch. Calls never overlap each other, nor
 * the time between ring_pause and ring_resume. */
typedef void (*ring_plan_fn)(void *context, slot *slot);
/* Replaces the rows that have failed, or returns false. Calls may overlap anything. */
typedef bool (*ring_replace_fn)(void *context, slot *slot);

typedef struct {
    const collate_dataset *dataset; /* all of these are borrowed */
    const batch_layout *layout;
    const backend *backend;
    ring_plan_fn plan;
    ring_replace_fn replace; /* if NULL, a row that fails is the batch's error */
    void *plan_context;
    int slots, workers;
    shelf *shelf; /* where the workers find remote bytes that were asked for; or NULL */
} ring_config;

/* Call ring_destroy afterwards, even after a failure. */
collate_status ring_create(const ring_config *config, ring **ring, collate_error *error);
/* Ends the workers. False if one is stalled in a read, for which ring_destroy would wait. */
bool ring_stop(ring *ring);
void ring_destroy(ring *ring);

/* The rest is for one thread at a time. */

int ring_queued(const ring *ring);
/* Takes the batch over. There must be a free slot. */
void ring_push(ring *ring, collate_batch *batch);
/* Waits for the oldest slot, for ever if `seconds` is negative, and gives its outcome. */
collate_status ring_wait(ring *ring, double seconds, collate_error *error);
/* The oldest slot, once ring_wait has succeeded. */
const slot *ring_front(const ring *ring);
/* Frees that slot. Its batch is now the caller's. */
void ring_pop(ring *ring);

/* Drops what the workers have done; the queued slots start again on resuming. Neither waits for
 * a read. */
void ring_pause(ring *ring);
void ring_resume(ring *ring);
