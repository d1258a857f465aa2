/* Random training jobs for the planner's property tests: made-up lengths, and all of the ranks. */
#pragma once

#include "base/random.h"
#include "base/settings.h"
#include "base/size.h"
#include "harness/harness.h"
#include "plan/cursor.h"

enum { MOST_RECORDS = 700, MOST_RANKS = 9, LONGEST = 400, LONGEST_LABEL = 40 };
enum { FIELD_AUDIO, FIELD_LABEL };

/* What stays the same when a job is resumed. */
typedef struct {
    random_stream random;
    int64_t records, lengths[2][MOST_RECORDS], part_offsets[4];
    double weights[3], record_weights[MOST_RECORDS];
    bool chosen[MOST_RECORDS];
    length_source source;
    roster_config roster;
} corpus;

typedef struct {
    plan plan;
    int64_t multiples[2]; /* that each field is padded to */
    cursor ranks[MOST_RANKS];
    recipe batches[MOST_RANKS]; /* of the last step */
    plan_step step;
} job;

/* From `least` to `most`. */
int64_t draw(corpus *corpus, int64_t least, int64_t most);
/* Now and then with a subset, a filter, weights of datasets or of records, or lengths that change
 * with the epoch as under `speed`. */
void corpus_draw(corpus *corpus, uint64_t seed);
/* Options that lose no record and keep the ranks in step. The budgets point into `job`. */
plan_config job_draw(job *job, corpus *corpus);

void job_start(job *job, const plan_config *config, int64_t epoch);
void job_stop(job *job);
/* Takes a step on every rank, and counts its valid rows in `seen`. False at the epoch's end. */
bool job_step(job *job, int *seen);
/* Checks that all ranks have the same state. The caller owns it. */
json_t *job_save(job *job);
void job_restore(job *job, json_t *state);
/* Changes with any row of any rank's last batch. */
uint64_t job_checksum(const job *job);
