/* A worker's share of a slot: it reads a row and, on the host, takes it through the ops. */
#include "dataset/pour.h"
#include "loader/decoding.h"
#include "loader/placing.h"

typedef struct {
    const slot *slot;
    char *into;
} stage_output;

/* Only the copy engine reads these bytes again, so they need not pass through the cache. */
static void stream_stretch(const void *context, int64_t at, const char *data, int64_t bytes,
                           checksum_walk *walk) {
    const stage_output *to = context;
    to->slot->kernels.copy(to->into + at, data, bytes, true, walk);
}

typedef struct {
    const backend *backend;
    const op_call *call;
    int64_t begin;
    collate_dtype dtype;
} row_output;

static void write_stretch(const void *context, int64_t at, const char *data, int64_t bytes,
                          checksum_walk *walk) {
    const row_output *row = context;
    int64_t size = dtype_size(row->dtype);
    row->backend->table->write(row->backend->context, row->call, row->begin + at / size, data,
                               row->dtype, bytes / size, walk);
}

static collate_status pad_piece(const slot *self, const op_call *call, int64_t row,
                                const piece *piece, reader *reader, collate_error *error) {
    const backend *backend = self->backend;
    const pad_row *place = &rows_of(self, call)[row];
    row_output output = {backend, call, place->begin, piece->location.dtype};
    TRY(pour(reader, piece, &(pour_sink){write_stretch, &output}, error));
    if (call->layout == LAYOUT_PADDED && place->count < call->span)
        backend->table->pad(backend->context, call, place->begin + place->count,
                            call->span - place->count);
    return COLLATE_OK;
}

static collate_status read_piece(const slot *self, int64_t row, const pipeline_node *node,
                                 reader *reader, char *workspace, collate_error *error) {
    const piece *piece = piece_of(self, row, node);
    const row_place *place = &places_of(self, row)[node->position];
    if (place->staged_at >= 0 && !self->layout->on_host)
        return pour(reader, piece,
                    &(pour_sink){stream_stretch,
                                 &(stage_output){self, self->stage_memory + place->staged_at}},
                    error);
    if (place->staged_at >= 0)
        return reader_copy(reader, piece, self->stage_memory + place->staged_at, error);
    if (place->held_at >= 0)
        return reader_copy(reader, piece, workspace + place->held_at, error);
    return COLLATE_OK;
}

static void run_op(const slot *self, int64_t row, const pipeline_node *node, char *workspace) {
    const batch_layout *layout = self->layout;
    op_call call = node->writes_tensor ? self->tensor_calls[layout->uses[node->position].tensor]
                                       : self->node_calls[node->position];
    if (!call.out)
        call.out = workspace;
    slot_point_at_inputs(self, row, node, clip_of(self, &call, row), workspace);
    self->backend->table->run_row(&call, self->stage_memory, row, workspace + layout->held_bytes);
}

/* A piece that no op needs was not held, and goes out a chunk at a time. */
static collate_status pad_result(const slot *self, int64_t row, const pipeline_node *node,
                                 reader *reader, const char *workspace, collate_error *error) {
    const op_call *call = &self->tensor_calls[self->layout->uses[node->position].tensor];
    const row_place *place = &places_of(self, row)[node->position];
    const char *held = slot_address_of(self, row, node->position, 0, workspace);
    piece part;
    if (held) {
        part = (piece){.location = {.dtype = place->dtype, .memory = held}};
    } else {
        part = *piece_of(self, row, &self->layout->pipeline->nodes[place->holder]);
        part.skipped_bytes += place->offset;
    }
    part.bytes = rows_of(self, call)[row].count * dtype_size(place->dtype);
    return pad_piece(self, call, row, &part, reader, error);
}

/* On the host a worker takes a row all the way to the outputs while it is in the cache. */
static collate_status fill_node(const slot *self, int64_t row, const pipeline_node *node,
                                reader *reader, char *workspace, collate_error *error) {
    const batch_layout *layout = self->layout;
    int tensor = layout->uses[node->position].tensor;
    if (!node->type)
        TRY(read_piece(self, row, node, reader, workspace, error));
    else if (layout->on_host && !shapes_of(self, row)[node->position].is_bypassed)
        run_op(self, row, node, workspace);
    if (tensor < 0 || node->writes_tensor || !layout_is_direct(layout, &layout->tensors[tensor]))
        return COLLATE_OK;
    return pad_result(self, row, node, reader, workspace, error);
}

collate_status slot_fill(slot *self, int64_t row, reader *reader, char *workspace,
                         collate_error *error) {
    for (int i = 0; i < self->layout->pipeline->needed_count; i++) {
        const pipeline_node *node = needed_node(self, i);
        const row_place *place = &places_of(self, row)[node->position];
        collate_status status =
            !node->type && decoding_needs_frames(place)
                ? decoding_stage(self, piece_of(self, row, node), place, reader, error)
                : fill_node(self, row, node, reader, workspace, error);
        if (status == COLLATE_OK)
            continue;
        if (node->records->dataset)
            reader_advise(node->records->dataset, !self->skips_bad_records, error);
        return status;
    }
    return COLLATE_OK;
}

static void announce_row(const slot *self, int64_t row, reader *to,
                         void (*announce)(reader *, const piece *)) {
    for (int i = 0; i < self->layout->pipeline->needed_count; i++) {
        const pipeline_node *node = needed_node(self, i);
        const row_place *place = &places_of(self, row)[node->position];
        if (!node->type &&
            (!place->address || place->staged_at >= 0 || decoding_needs_frames(place)))
            announce(to, piece_of(self, row, node));
    }
}

void slot_read_ahead(const slot *self, reader *reader) {
    for (int64_t row = 0; row < self->recipe.count; row++)
        announce_row(self, row, reader, reader_read_ahead);
}

void slot_prefetch(const slot *self, int64_t row, reader *reader) {
    announce_row(self, row, reader, reader_prefetch);
}

void slot_flush(const slot *self) {
    if (backend_is_host(self->backend))
        self->backend->table->flush(self->backend->context);
    else
        self->kernels.fence();
}
