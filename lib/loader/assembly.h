/* Turning a recipe into a batch. The steps, in order:
 *
 *   assembly_begin    waits until the stage is free
 *   (the caller fills in `recipe`, `keys` and `extents`)
 *   assembly_lay_out  sets the shapes, and builds the numbers and the text
 *   assembly_fill     fetches one row's arrays; different rows may be filled at the same time
 *   assembly_submit   hands the stage to the back end
 */
#pragma once

#include "dataset/reader.h"
#include "loader/batch.h"
#include "plan/recipe.h"

typedef struct {
    int64_t stored_bytes, output_bytes, padding_bytes, audio_samples, resident_rows;
    int64_t read_bytes; /* for whoever fills the rows to count */
} assembly_totals;

/* One row's value of a stored array, as the ops get it: cropped, and resampled. */
typedef struct {
    const char *address; /* for the back end; NULL if only its worker sees it */
    int64_t length;
    collate_dtype dtype;
    int speed;         /* as in an excerpt */
    int64_t staged_at; /* where a worker is to put the stored bytes, or -1 */
} row_source;

typedef struct {
    const backend *backend;
    const batch_spec *spec;
    const struct resident *resident; /* or NULL */
    collate_batch *batch;            /* the caller's */

    recipe recipe;
    const char **keys;      /* for each row */
    extent *extents;        /* [row][field]; the caller gives those of the fields that are read */
    row_source *sources;    /* [row][field] */
    const int64_t *pad_to;  /* for each field, the least length to pad it to; or NULL */
    int64_t *global_counts; /* for each tensor; the caller gives those that have such a role */

    backend_stage *stage;
    char *stage_memory;
    const char *stage_address; /* for the back end */
    int64_t stage_capacity, stage_used;
    pad_op *ops;     /* for each tensor; only those of arrays and masks are set */
    pad_op resample; /* for the option speed, into: */
    void *resampled; /* of the spec's resampled_bytes, or NULL */
    backend_fence *resampled_fence;
    pad_op *job_ops; /* those that go through the stage */
    backend_fence **job_fences;
    size_t job_count;
    buffer lists; /* holds all of the arrays above but pad_to */
    assembly_totals totals;
    collate_error failure; /* why a row was replaced */
} assembly;

/* Makes room for batches of `spec`, which it borrows. All zeros is an assembly with no room. */
collate_status assembly_reserve(assembly *assembly, const backend *backend, const batch_spec *spec,
                                collate_error *error);
void assembly_free(assembly *assembly);

collate_status assembly_begin(assembly *assembly, collate_error *error);
void assembly_lay_out(assembly *assembly);
/* Asks the disk for all that assembly_fill will read. */
void assembly_read_ahead(const assembly *assembly, reader *reader);
/* `workspace` is the thread's own, of the spec's workspace_bytes. */
collate_status assembly_fill(const assembly *assembly, int64_t row, reader *reader, char *workspace,
                             collate_error *error);
/* A thread calls this after the last row that it fills. */
void assembly_flush(const assembly *assembly);
collate_status assembly_submit(assembly *assembly, collate_error *error);

/* For the files behind these steps: */

void assembly_place_sources(assembly *assembly);

static inline int64_t assembly_take_stage(assembly *assembly, int64_t bytes) {
    int64_t at = assembly->stage_used;
    assembly->stage_used += size_round_up(bytes, PAD_ROW_ALIGNMENT);
    return at;
}

static inline void assembly_add_to_job(assembly *assembly, const pad_op *op, backend_fence *fence) {
    assembly->job_ops[assembly->job_count] = *op;
    assembly->job_fences[assembly->job_count++] = fence;
}

static inline clip_row *assembly_clips(const assembly *assembly, const pad_op *op) {
    return (clip_row *)(assembly->stage_memory + op->clips_at);
}

static inline extent *assembly_extent(const assembly *assembly, int64_t row, size_t field) {
    return &assembly->extents[(size_t)row * assembly->spec->field_count + field];
}

static inline row_source *assembly_source(const assembly *assembly, int64_t row, size_t field) {
    return &assembly->sources[(size_t)row * assembly->spec->field_count + field];
}

static inline pad_row *assembly_rows(const assembly *assembly, const pad_op *op) {
    return (pad_row *)(assembly->stage_memory + op->rows_at);
}
