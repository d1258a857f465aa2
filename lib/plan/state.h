/* A place in training as JSON. docs/planning.md describes the members. */
#pragma once

#include <jansson.h>

#include "plan/own_batches.h"
#include "plan/progress.h"
#include "plan/schedule.h"

/* Covers the roster's rings, both shuffles, the order of steps and the meaning of a tally. Change
 * any of them only under a new number, and keep following the old one for its states. */
enum { PLANNER_VERSION = 1 };

typedef struct {
    /* An object of all that settles an epoch's entries and their order. A member that is absent
     * equals no other value, so adding one for a new option leaves old states valid. */
    json_t *identity;
    const char *length_field, *label_field;  /* NULL where there is none */
    int64_t length_revision, label_revision; /* how often their values have been replaced */
} state_terms;

typedef struct {
    progress earlier; /* what the plan has to leave out; its epoch is always set */
    int64_t step;     /* -1 for the first of what is left, since the batches were other ones */
    bool is_over;     /* in place of a step: however many the epoch has now, none is left */
    own_batches own;  /* without its arrays; it has no steps unless the state is from among such */
} saved_state;

/* The state before `step`, in an epoch that left out `earlier`. NULL if memory runs out. */
json_t *state_write(const state_terms *terms, schedule *schedule, int64_t step,
                    const progress *earlier);
/* Takes a state from an epoch's start over, and makes it that of the caller's own batches. */
json_t *state_write_own(json_t *start, const plan *plan, int64_t step, const own_batches *own);
/* Refuses a state that `plan` cannot go on from. Free `saved->earlier`, even after a failure. */
collate_status state_read(const state_terms *terms, const plan *plan, json_t *root,
                          saved_state *saved, collate_error *error);
/* A checksum as a JSON string, since many readers would round a number that large. */
json_t *state_checksum(uint64_t value);
