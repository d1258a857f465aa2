/* A slot turns a recipe into a batch. The steps, in order:
 *
 *   slot_begin    waits until the stage is free
 *   (the caller fills in `recipe`)
 *   slot_lay_out  walks the pipeline, lists each row's pieces, and builds the numbers and the text
 *   slot_fill     fetches one row's arrays; different rows may be filled at the same time
 *   slot_submit   hands the stage to the back end
 *   (if the device decodes any piece, the batch is sound only after decoding_check)
 */
#pragma once

#include "cpu/kernels.h"
#include "dataset/reader.h"
#include "loader/batch.h"
#include "plan/recipe.h"

typedef struct {
    int64_t stored_bytes, output_bytes, padding_bytes, audio_samples, resident_rows;
    int64_t read_bytes; /* for whoever fills the rows to count */
} slot_totals;

/* Where one row's values are at one node. */
typedef struct {
    int holder; /* the node that has them: this one, unless the row bypasses it */
    collate_dtype dtype;
    int64_t offset; /* in bytes, from the start of the holder's */
    /* Of a holder. A piece that has neither an address nor a place goes straight to its tensor. */
    const char *address; /* for the back end; NULL if only its worker sees them */
    int64_t held_at;     /* where they then are in that worker's workspace, or -1 */
    int64_t staged_at;   /* where a worker is to put the stored bytes, or -1 */
    frame_run *run;      /* in the stage, if the device decodes the piece */
} row_place;

typedef struct {
    const backend *backend;
    cpu_kernels kernels; /* that fill the stage for a device */
    const batch_layout *layout;
    const struct resident *resident; /* or NULL */
    collate_batch *batch;            /* the caller's */

    recipe recipe;
    bool skips_bad_records;
    const char **keys;      /* for each row */
    row_state *rows;        /* which point into the next two */
    row_shape *shapes;      /* [row][node] */
    draw_value *draws;      /* [row][draw] */
    piece *pieces;          /* [row][node that reads] */
    row_place *places;      /* [row][node] */
    const int64_t *pad_to;  /* for each node, the least length to pad it to; or NULL */
    int64_t *global_counts; /* for each tensor; the caller gives those that have such a role */

    backend_stage *stage;
    char *stage_memory;
    const char *stage_address; /* for the back end */
    int64_t stage_capacity, stage_used, scratch_used;
    char *scratch; /* for the rows of staged ops, or NULL */
    int64_t scratch_capacity;
    backend_fence *scratch_fence;
    op_call *tensor_calls; /* for each tensor; only those of arrays and masks are set */
    op_call *node_calls;   /* for each node; only those of ops that write no tensor are set */
    op_call *job_calls;    /* those that go through the stage, in order */
    backend_fence **job_fences;
    size_t job_count;
    decode_call decode;
    _Atomic int64_t bundle_bytes; /* that workers have added after `stage_used` */
    buffer lists;                 /* holds all of the arrays above but pad_to */
    slot_totals totals;
    collate_error failure; /* why a row was replaced */
} slot;

/* Makes room for batches of `layout`, which it borrows. All zeros is a slot with no room. */
collate_status slot_reserve(slot *slot, const backend *backend, const batch_layout *layout,
                            collate_error *error);
/* Makes room only for dealing rows, and for slot_hold_pieces. */
collate_status slot_reserve_lists(slot *slot, const batch_layout *layout, collate_error *error);
void slot_free(slot *slot);

/* Adds the remote bytes that the recipe's rows will read to a hold. */
void slot_hold_pieces(slot *slot, hold *hold);

collate_status slot_begin(slot *slot, collate_error *error);
/* Orders the recipe's rows, if the layout asks for that. */
void slot_sort(slot *slot);
/* Fails, with nothing written, if the rows are longer than the layout was sized for. */
collate_status slot_lay_out(slot *slot, collate_error *error);
/* That failure. */
collate_status slot_refuse_misfit(const slot *slot, collate_error *error);
/* Asks the disk for all that slot_fill will read. */
void slot_read_ahead(const slot *slot, reader *reader);
/* Asks the processor for the start of what slot_fill will read for a row. */
void slot_prefetch(const slot *slot, int64_t row, reader *reader);
/* `workspace` is the thread's own, of the layout's workspace_bytes. */
collate_status slot_fill(slot *slot, int64_t row, reader *reader, char *workspace,
                         collate_error *error);
/* A thread calls this after the last row that it fills. */
void slot_flush(const slot *slot);
collate_status slot_submit(slot *slot, collate_error *error);

/* ---- Its rows, once they are laid out ----------------------------------------------------- */

static inline piece *piece_of(const slot *self, int64_t row, const pipeline_node *node) {
    return &self->pieces[row * self->layout->pipeline->piece_count + node->piece];
}

static inline row_shape *shapes_of(const slot *self, int64_t row) {
    return self->rows[row].shapes;
}

static inline pad_row *rows_of(const slot *self, const op_call *call) {
    return (pad_row *)(self->stage_memory + call->rows_at);
}

static inline clip_row *clip_of(const slot *self, const op_call *call, int64_t row) {
    return (clip_row *)(self->stage_memory + call->clips_at) + row;
}

/* Of the steps that a node makes for a row, from `skipped` on. NULL if they are nowhere yet. */
const char *slot_address_of(const slot *slot, int64_t row, int position, int64_t skipped,
                            const char *workspace);
/* On the host a worker does this again, once it knows where it holds the row. */
void slot_point_at_inputs(const slot *slot, int64_t row, const pipeline_node *node, clip_row *clip,
                          const char *workspace);

static inline int64_t row_length(const slot *self, int64_t row, size_t field) {
    return shapes_of(self, row)[self->layout->pipeline->fields[field].node].length;
}

typedef struct {
    int64_t longest, sum;
} length_totals;

static inline length_totals slot_measure(const slot *self, int node) {
    length_totals found = {0, 0};
    for (int64_t row = 0; row < self->recipe.count; row++) {
        found.longest = size_max(found.longest, shapes_of(self, row)[node].length);
        found.sum += shapes_of(self, row)[node].length;
    }
    return found;
}
