#include "loader/slot.h"

#include <inttypes.h>
#include <string.h>

#include "base/convert.h"
#include "base/memory.h"
#include "loader/resident.h"

/* ---- Its memory --------------------------------------------------------------------------- */

static collate_status reserve_lists(slot *self, collate_error *error) {
    const batch_layout *layout = self->layout;
    int64_t nodes = layout->pipeline->node_count, tensors = (int64_t)layout->tensor_count;
    int64_t calls = tensors + nodes + 1; /* with that of the numbers */
    int64_t pieces = layout->rows * (int64_t)layout->stored_count, places = layout->rows * nodes;
    int64_t bytes = (layout->rows + tensors + calls) * (int64_t)sizeof(void *) +
                    2 * calls * (int64_t)sizeof(op_call);
    bytes = size_add(bytes, size_mul(pieces, sizeof(piece)));
    bytes = size_add(bytes, size_mul(places, sizeof(row_shape) + sizeof(row_place)));
    TRY(buffer_reserve(&self->lists, bytes, error));
    self->pieces = BUFFER_ITEMS(self->lists, piece);
    self->shapes = (void *)(self->pieces + pieces);
    self->places = (void *)(self->shapes + places);
    self->global_counts = (void *)(self->places + places);
    self->tensor_calls = (void *)(self->global_counts + tensors);
    self->node_calls = self->tensor_calls + tensors;
    self->job_calls = self->node_calls + nodes;
    self->job_fences = (void *)(self->job_calls + calls);
    self->keys = (void *)(self->job_fences + calls);
    return COLLATE_OK;
}

static void free_stage(slot *self) {
    if (self->stage)
        self->backend->table->stage_destroy(self->backend->context, self->stage);
    self->stage = NULL;
    self->stage_capacity = 0;
}

collate_status slot_reserve(slot *self, const backend *backend, const batch_layout *layout,
                            collate_error *error) {
    self->backend = backend;
    self->layout = layout;
    TRY(recipe_reserve(&self->recipe, layout->rows, error));
    TRY(reserve_lists(self, error));
    if (layout->scratch_bytes > 0 && !self->scratch) /* only a loader has any, and it never grows */
        TRY(backend->table->buffer_create(backend->context, layout->scratch_bytes, &self->scratch,
                                          &self->scratch_fence, error));
    if (self->stage && layout->stage_bytes <= self->stage_capacity)
        return COLLATE_OK;
    int64_t bytes = size_max(layout->stage_bytes, size_mul(self->stage_capacity, 2));
    bytes = size_round_up(size_max(bytes, 1), 256);
    free_stage(self);
    TRY(backend->table->stage_create(backend->context, bytes, &self->stage, &self->stage_memory,
                                     error));
    self->stage_address = backend->table->stage_address(self->stage);
    self->stage_capacity = bytes;
    return COLLATE_OK;
}

void slot_free(slot *self) {
    free_stage(self);
    if (self->scratch)
        self->backend->table->buffer_destroy(self->backend->context, self->scratch,
                                             self->layout->scratch_bytes, self->scratch_fence);
    recipe_free(&self->recipe);
    buffer_free(&self->lists);
}

collate_status slot_begin(slot *self, collate_error *error) {
    const backend *backend = self->backend;
    if (backend_is_host(backend))
        return COLLATE_OK;
    return backend->table->stage_wait(backend->context, self->stage, error);
}

static row_shape *shapes_of(const slot *self, int64_t row) {
    return &self->shapes[row * self->layout->pipeline->node_count];
}

static row_place *places_of(const slot *self, int64_t row) {
    return &self->places[row * self->layout->pipeline->node_count];
}

static int64_t row_length(const slot *self, int64_t row, size_t field) {
    return shapes_of(self, row)[self->layout->pipeline->fields[field].node].length;
}

static pad_row *rows_of(const slot *self, const op_call *call) {
    return (pad_row *)(self->stage_memory + call->rows_at);
}

static int64_t take_stage(slot *self, int64_t bytes) {
    int64_t at = self->stage_used;
    self->stage_used += size_round_up(bytes, PAD_ROW_ALIGNMENT);
    return at;
}

static void add_to_job(slot *self, const op_call *call, backend_fence *fence) {
    self->job_calls[self->job_count] = *call;
    self->job_fences[self->job_count++] = fence;
}

/* ---- The lengths, and whether they fit ---------------------------------------------------- */

/* `*kept` walks through the record's resident values. */
static void place_piece(slot *self, int64_t row, size_t field, const char **kept) {
    const batch_layout *layout = self->layout;
    const collate_field *info = &layout->fields[field];
    const row_shape *shape = &shapes_of(self, row)[field];
    piece *piece = slot_piece(self, row, field);
    piece_cut(piece, info, shape->first, shape->length);
    row_place *place = &places_of(self, row)[field];
    *place = (row_place){.staged_at = -1, .dtype = piece->location.dtype, .holder = (int)field};
    if (*kept && !piece->location.memory) {
        place->address = *kept + piece->skipped_bytes;
        if (layout->on_host)
            piece->location.memory = *kept;
        *kept += size_round_up(location_bytes(&piece->location, info), PAD_ROW_ALIGNMENT);
    } else if (layout->uses[field].is_staged) {
        place->staged_at = take_stage(self, piece->bytes);
        place->address = self->stage_address + place->staged_at;
    }
    self->totals.stored_bytes += piece->bytes;
}

/* Writes nothing into the stage yet. */
static void walk_row(slot *self, int64_t row) {
    const batch_layout *layout = self->layout;
    int64_t record = self->recipe.rows[row].record;
    row_shape *shapes = shapes_of(self, row);
    for (size_t i = 0; i < layout->stored_count; i++)
        if (layout_reads_array(layout, i))
            shapes[i] = (row_shape){slot_piece(self, row, i)->location.length, .from = 1, .to = 1};
    pipeline_choose(layout->pipeline, self->recipe.epoch, record, shapes);

    const char *kept = self->resident ? resident_find(self->resident, record) : NULL;
    self->totals.resident_rows += kept != NULL;
    for (size_t i = 0; i < layout->stored_count; i++)
        if (layout_reads_array(layout, i))
            place_piece(self, row, i, &kept);
    if (layout->audio >= 0 && layout_reads(layout, (size_t)layout->audio))
        self->totals.audio_samples += row_length(self, row, (size_t)layout->audio);
}

typedef struct {
    int64_t longest, sum;
} length_totals;

static length_totals measure(const slot *self, int node) {
    length_totals found = {0, 0};
    for (int64_t row = 0; row < self->recipe.count; row++) {
        found.longest = size_max(found.longest, shapes_of(self, row)[node].length);
        found.sum += shapes_of(self, row)[node].length;
    }
    return found;
}

static bool node_fits(const slot *self, int position) {
    const batch_layout *layout = self->layout;
    const pipeline_node *node = &layout->pipeline->nodes[position];
    const node_use *use = &layout->uses[position];
    if (node_writes_tensor(node)) {
        length_totals input = measure(self, node->input);
        return input.longest <= node->op->longest && input.sum <= node->op->sum;
    }
    if (!use->is_staged && !use->feeds_ops && !node->op)
        return true; /* it goes straight into its tensor */
    length_totals own = measure(self, position);
    return own.longest <= use->longest &&
           own.sum * layout_row_bytes(layout, node) <= use->most_bytes;
}

/* A transform whose worst case is wrong must give an error, and never a write out of bounds. */
static collate_status refuse_misfit(const slot *self, size_t field, collate_error *error) {
    return FAIL(error, COLLATE_ERROR_STATE,
                "field \"%s\" of the batch with record \"%s\" is larger than the worst case that "
                "was planned for. This is a fault in libcollate; please report it.",
                self->layout->fields[field].name, self->keys[0]);
}

static collate_status shape_array(slot *self, size_t position, collate_error *error) {
    const batch_layout *layout = self->layout;
    const tensor_layout *plan = &layout->tensors[position];
    collate_tensor *tensor = &self->batch->tensors[position].tensor;
    length_totals lengths = measure(self, layout->pipeline->fields[plan->field].node);
    int64_t longest = size_max(lengths.longest, self->pad_to ? self->pad_to[plan->field] : 0);
    layout_set_shape(layout, plan, self->recipe.count, longest, lengths.sum, tensor);
    op_call *call = &self->tensor_calls[position];
    *call = (op_call){.out = tensor->data,
                      .total = size_product(tensor->shape, tensor->ndim),
                      .span = tensor_padded_length(plan, longest) * plan->width,
                      .width = plan->width,
                      .row_count = self->recipe.count,
                      .pad_bits = plan->pad_bits,
                      .dtype = plan->dtype,
                      .layout = plan->layout,
                      .audio = layout->fields[plan->field].is_audio,
                      .is_mask = plan->role == ROLE_MASK};
    int64_t size = dtype_size(call->dtype);
    if (call->total * size > plan->bytes)
        return refuse_misfit(self, plan->field, error);
    if (!call->is_mask) {
        self->totals.output_bytes += call->total * size;
        self->totals.padding_bytes += (call->total - lengths.sum * plan->width) * size;
    }
    return COLLATE_OK;
}

static collate_status shape_batch(slot *self, collate_error *error) {
    const batch_layout *layout = self->layout;
    for (int64_t row = 0; row < self->recipe.count; row++)
        walk_row(self, row);
    for (int i = 0; i < layout->pipeline->node_count; i++)
        if (layout_handles(layout, i) && !node_fits(self, i))
            return refuse_misfit(self, (size_t)layout->pipeline->nodes[i].field, error);
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (role_has_op(layout->tensors[i].role))
            TRY(shape_array(self, i, error));
    return COLLATE_OK;
}

/* ---- The calls, the numbers and the text -------------------------------------------------- */

static void list_clips(slot *self, int position, op_call *call) {
    const pipeline *pipeline = self->layout->pipeline;
    const pipeline_node *node = &pipeline->nodes[position];
    call->instance = node->instance;
    call->clips_at = take_stage(self, call->row_count * (int64_t)sizeof(clip_row));
    int64_t mask_bytes = (int64_t)(edits_count_masks(&node->op->edits) * sizeof(mask_span));
    int64_t masks_at = take_stage(self, call->row_count * mask_bytes);
    clip_row *clips = (clip_row *)(self->stage_memory + call->clips_at);
    for (int64_t i = 0, before = 0; i < call->row_count; before += clips[i++].frames) {
        const row_shape *shapes = shapes_of(self, i);
        row_place *places = places_of(self, i), *input = &places[node->input];
        places[input->holder].feeds_op |= !shapes[position].is_bypassed;
        clips[i] = (clip_row){.source = input->address,
                              .length = shapes[node->input].length,
                              .dtype = input->dtype,
                              .frames = shapes[position].length,
                              .frames_before = before,
                              .own_frames = shapes[position].length,
                              .masks_at = masks_at + i * mask_bytes};
        pipeline_draw(pipeline, position, self->recipe.epoch, self->recipe.rows[i].record,
                      &clips[i], (mask_span *)(self->stage_memory + clips[i].masks_at));
    }
}

/* An op that writes no tensor leaves float32 rows in the scratch, or else in their worker's hands.
 */
static void call_inner_op(slot *self, int position) {
    const batch_layout *layout = self->layout;
    const pipeline_node *node = &layout->pipeline->nodes[position];
    const node_use *use = &layout->uses[position];
    int64_t count = self->recipe.count;
    op_call *call = &self->node_calls[position];
    *call = (op_call){.out = use->is_staged ? (char *)self->scratch + use->scratch_at : NULL,
                      .width = node->op->width,
                      .rows_at = take_stage(self, count * (int64_t)sizeof(pad_row)),
                      .row_count = count,
                      .dtype = COLLATE_FLOAT32,
                      .layout = LAYOUT_PACKED};
    list_clips(self, position, call);
    for (int64_t i = 0; i < count; i++) {
        const row_shape *shape = &shapes_of(self, i)[position];
        row_place *places = places_of(self, i);
        int64_t elements = shape->is_bypassed ? 0 : shape->length * call->width;
        rows_of(self, call)[i] = (pad_row){.begin = call->total, .count = elements};
        places[position] = places[node->input];
        if (shape->is_bypassed)
            continue;
        places[position] = (row_place){.staged_at = -1, .dtype = call->dtype, .holder = position};
        call->span = size_max(call->span, elements);
        if (call->out) {
            places[position].address = (const char *)((float *)call->out + call->total);
            call->total += size_round_up(elements, PAD_ROW_ALIGNMENT / sizeof(float));
        }
    }
    if (!layout->on_host)
        add_to_job(self, call, self->scratch_fence);
}

static void call_tensor_op(slot *self, size_t position) {
    const batch_layout *layout = self->layout;
    const tensor_layout *plan = &layout->tensors[position];
    int last = layout->pipeline->fields[plan->field].node;
    const pipeline_node *node = &layout->pipeline->nodes[last];
    int from = node_writes_tensor(node) ? node->input : last;
    bool is_written = layout_writer(layout, plan), is_packed = plan->layout == LAYOUT_PACKED;
    bool pads_itself = is_written && node->fixed_length && !is_packed;
    op_call *call = &self->tensor_calls[position];
    call->rows_at = take_stage(self, call->row_count * (int64_t)sizeof(pad_row));
    for (int64_t i = 0, begin = 0; i < call->row_count; i++) {
        int64_t count = pads_itself ? call->span : shapes_of(self, i)[last].length * plan->width;
        const row_place *place = &places_of(self, i)[from];
        rows_of(self, call)[i] = (pad_row){place->address, begin, count, place->dtype};
        begin += is_packed ? count : call->span;
    }
    if (is_written)
        list_clips(self, last, call);
    if (!layout_is_direct(layout, plan))
        add_to_job(self, call, self->batch->tensors[position].values->fence);
}

static void build_numbers(const slot *self, const tensor_layout *plan, collate_tensor *tensor) {
    void *out = self->batch->numbers + plan->at;
    const recipe *recipe = &self->recipe;
    if (plan->role == ROLE_GLOBAL_RECORDS || plan->role == ROLE_GLOBAL_LENGTH) {
        *(int64_t *)out = self->global_counts[plan - self->layout->tensors];
        tensor->ndim = 0;
        return;
    }
    int32_t *offsets = out;
    if (plan->role == ROLE_OFFSETS) {
        offsets[0] = 0;
        tensor->shape[0]++;
    }
    for (int64_t i = 0; i < recipe->count; i++) {
        switch (plan->role) {
        case ROLE_INDEX: ((int64_t *)out)[i] = recipe->rows[i].record; break;
        case ROLE_VALID: ((bool *)out)[i] = recipe->rows[i].valid; break;
        case ROLE_LENGTHS: ((int64_t *)out)[i] = row_length(self, i, plan->field); break;
        case ROLE_OFFSETS:
            offsets[i + 1] = offsets[i] + (int32_t)row_length(self, i, plan->field);
            break;
        default: {
            const location *value = &slot_piece(self, i, plan->field)->location;
            convert_elements((char *)out + i * dtype_size(plan->dtype), plan->dtype, value->memory,
                             value->dtype, 1, false);
        }
        }
    }
}

/* The text is copied, since a batch outlives its dataset. */
static void build_text(const slot *self, const tensor_layout *plan, collate_tensor *tensor) {
    const char **strings = tensor->data;
    char *text = (char *)(strings + self->recipe.count);
    for (int64_t i = 0; i < self->recipe.count; i++) {
        const location *value = &slot_piece(self, i, plan->field)->location;
        const char *source = plan->role == ROLE_KEY ? self->keys[i] : value->memory;
        size_t length = plan->role == ROLE_KEY ? strlen(source) : (size_t)value->length;
        strings[i] = memcpy(text, source, length);
        text[length] = '\0';
        text += length + 1;
    }
}

/* The numbers cross the bus in the batch's one copy, as a single row of bytes. */
static void stage_numbers(slot *self) {
    const collate_batch *batch = self->batch;
    int64_t bytes = self->layout->number_bytes;
    op_call call = {.out = batch->device_numbers->memory,
                    .total = bytes,
                    .span = bytes,
                    .width = 1,
                    .rows_at = take_stage(self, sizeof(pad_row)),
                    .row_count = 1,
                    .dtype = COLLATE_UINT8};
    int64_t at = take_stage(self, bytes);
    *rows_of(self, &call) = (pad_row){self->stage_address + at, 0, bytes, COLLATE_UINT8};
    memcpy(self->stage_memory + at, batch->numbers, (size_t)bytes);
    add_to_job(self, &call, batch->device_numbers->fence);
}

collate_status slot_lay_out(slot *self, collate_error *error) {
    const batch_layout *layout = self->layout;
    self->stage_used = 0;
    self->job_count = 0;
    self->totals = (slot_totals){0};
    TRY(shape_batch(self, error));
    for (int i = 0; i < layout->pipeline->node_count; i++) {
        const pipeline_node *node = &layout->pipeline->nodes[i];
        if (node->is_needed && node->op && !node_writes_tensor(node))
            call_inner_op(self, i);
    }
    for (size_t i = 0; i < layout->tensor_count; i++) {
        const tensor_layout *plan = &layout->tensors[i];
        collate_tensor *tensor = &self->batch->tensors[i].tensor;
        if (role_has_op(plan->role)) {
            call_tensor_op(self, i);
            continue;
        }
        tensor->ndim = 1;
        tensor->shape[0] = self->recipe.count;
        if (role_is_text(plan->role))
            build_text(self, plan, tensor);
        else
            build_numbers(self, plan, tensor);
    }
    if (self->batch->device_numbers)
        stage_numbers(self);
    return COLLATE_OK;
}

/* ---- A worker's share --------------------------------------------------------------------- */

/* Only the copy engine reads these bytes again, so they need not pass through the cache. */
static collate_status stage_for_device(const piece *piece, char *into, reader *reader,
                                       collate_error *error) {
    for (int64_t at = 0, bytes; at < piece->bytes; at += bytes) {
        const char *data;
        TRY(reader_fetch(reader, piece, at, NULL, &data, &bytes, error));
        memory_stream(into + at, data, bytes);
    }
    return COLLATE_OK;
}

static collate_status pad_piece(const slot *self, const op_call *call, int64_t row,
                                const piece *piece, reader *reader, collate_error *error) {
    const backend *backend = self->backend;
    const pad_row *place = &rows_of(self, call)[row];
    collate_dtype dtype = piece->location.dtype;
    int64_t size = dtype_size(dtype);
    for (int64_t at = 0, bytes; at < piece->bytes; at += bytes) {
        const char *data;
        TRY(reader_fetch(reader, piece, at, NULL, &data, &bytes, error));
        backend->table->write(backend->context, call, place->begin + at / size, data, dtype,
                              bytes / size);
    }
    if (call->layout == LAYOUT_PADDED && place->count < call->span)
        backend->table->pad(backend->context, call, place->begin + place->count,
                            call->span - place->count);
    return COLLATE_OK;
}

/* A piece that is only padded is not held, but goes out a chunk at a time. */
static collate_status hold_piece(const slot *self, int64_t row, int field, reader *reader,
                                 char *workspace, collate_error *error) {
    const piece *piece = slot_piece(self, row, (size_t)field);
    row_place *place = &places_of(self, row)[field];
    char *into = workspace + self->layout->uses[field].held_at;
    if (place->staged_at >= 0) {
        into = self->stage_memory + place->staged_at;
    } else if (piece->location.memory) {
        place->held = piece->location.memory + piece->skipped_bytes;
        return COLLATE_OK;
    } else if (!place->feeds_op) {
        return COLLATE_OK;
    }
    place->held = into;
    return reader_copy(reader, piece, into, error);
}

static void run_op(const slot *self, int64_t row, int position, char *workspace) {
    const batch_layout *layout = self->layout;
    const pipeline_node *node = &layout->pipeline->nodes[position];
    const node_use *use = &layout->uses[position];
    row_place *places = places_of(self, row);
    op_call call;
    if (node_writes_tensor(node)) {
        call = self->tensor_calls[use->tensor];
    } else {
        call = self->node_calls[position];
        places[position].held = call.out ? places[position].address : workspace + use->held_at;
        if (!call.out)
            call.out = workspace + use->held_at;
    }
    self->backend->table->run_row(&call, self->stage_memory, row,
                                  places[places[node->input].holder].held,
                                  workspace + layout->held_bytes);
}

/* On the host a worker takes a row all the way to the outputs while it is in the cache. */
static collate_status fill_node(const slot *self, int64_t row, int position, reader *reader,
                                char *workspace, collate_error *error) {
    const pipeline_node *node = &self->layout->pipeline->nodes[position];
    const node_use *use = &self->layout->uses[position];
    if (!node->op)
        TRY(hold_piece(self, row, position, reader, workspace, error));
    else if (!shapes_of(self, row)[position].is_bypassed)
        run_op(self, row, position, workspace);
    if (use->tensor < 0 || use->is_staged || node_writes_tensor(node))
        return COLLATE_OK;
    const op_call *call = &self->tensor_calls[use->tensor];
    const row_place *places = places_of(self, row), *place = &places[places[position].holder];
    if (!place->held)
        return pad_piece(self, call, row, slot_piece(self, row, (size_t)node->source), reader,
                         error);
    piece held = {{.dtype = place->dtype, .memory = place->held},
                  .bytes = rows_of(self, call)[row].count * dtype_size(place->dtype)};
    return pad_piece(self, call, row, &held, reader, error);
}

collate_status slot_fill(const slot *self, int64_t row, reader *reader, char *workspace,
                         collate_error *error) {
    const batch_layout *layout = self->layout;
    for (int i = 0; layout->on_host && i < layout->pipeline->node_count; i++)
        if (layout_handles(layout, i))
            TRY(fill_node(self, row, i, reader, workspace, error));
    for (size_t i = 0; !layout->on_host && i < layout->stored_count; i++) {
        const row_place *place = &places_of(self, row)[i];
        if (layout_reads_array(layout, i) && place->staged_at >= 0)
            TRY(stage_for_device(slot_piece(self, row, i), self->stage_memory + place->staged_at,
                                 reader, error));
    }
    return COLLATE_OK;
}

void slot_read_ahead(const slot *self, reader *reader) {
    const batch_layout *layout = self->layout;
    for (int64_t row = 0; row < self->recipe.count; row++)
        for (size_t i = 0; i < layout->stored_count; i++)
            if (layout_reads_array(layout, i) &&
                (layout->on_host || places_of(self, row)[i].staged_at >= 0))
                reader_read_ahead(reader, slot_piece(self, row, i));
}

void slot_flush(const slot *self) {
    if (backend_is_host(self->backend))
        self->backend->table->flush(self->backend->context);
    else
        memory_fence();
}

collate_status slot_submit(slot *self, collate_error *error) {
    backend_job job = {self->stage_used, self->job_calls, self->job_fences, self->job_count};
    return self->backend->table->submit(self->backend->context, self->stage, &job, error);
}
