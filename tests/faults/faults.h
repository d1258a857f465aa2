/* What the fault tests share. With COLLATE_LONG=1 they run at their full counts. */
#pragma once

#include "harness/harness.h"

int64_t quick_or_long(int64_t quick, int64_t full);
/* From 0 to below `end`, in the same order on every run. */
int64_t draw_below(int64_t end);
int open_descriptors(void);

/* Small records with a key, `audio`, `tokens`, `text` and `word`. Each edition has other values. */
typedef struct {
    collate_record record;
    collate_value values[4];
    char key[24], text[24];
    int16_t audio[1200];
    int32_t tokens[8];
} small_record;

const collate_record *small_record_make(small_record *into, int64_t number, int edition);
collate_status write_small(const char *folder, const collate_options *options, int64_t records,
                           int edition);
collate_status write_small_from(const char *folder, const collate_options *options, int64_t first,
                                int64_t records, int edition);
/* `records` of edition 0 in a scratch folder, about three to a shard. */
const char *small_dataset(const char *name, int64_t records);

/* These fold names, shapes and values into `*digest`. */
collate_status digest_batch(const collate_batch *batch, uint64_t *digest);
collate_status digest_steps(collate_loader *loader, int64_t most_steps, uint64_t *digest);
collate_status digest_epoch(const char *path, const collate_options *options, uint64_t *digest);

typedef enum {
    CALL_FAILS,        /* that one call, with EIO */
    CALLS_FAIL,        /* that one and all later reads and writes, with ENOSPC */
    RENAMES_FAIL,      /* that one and all later renames, with EIO */
    CALL_KILLS,        /* SIGKILL instead of that call */
    CALLS_ARE_STINTED, /* from that one on, reads and writes are interrupted or short */
} call_fault;

/* Of the process's calls that open, read, write, sync, move or remove files, HDF5's among them. */
int64_t file_calls_so_far(void);
/* Counts from 1 at the next call; 0 for none. */
void spoil_file_call(int64_t nth, call_fault fault);

/* For the leak check: after a failed H5Fcreate, libhdf5 cannot free what it starts up with. */
void start_hdf5_unwatched(void);
