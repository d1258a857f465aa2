#include "loader/slot.h"

#include <inttypes.h>
#include <string.h>

#include "loader/decoding.h"
#include "loader/numbers.h"
#include "loader/placing.h"

/* ---- Its memory --------------------------------------------------------------------------- */

collate_status slot_reserve_lists(slot *self, const batch_layout *layout, collate_error *error) {
    self->layout = layout;
    TRY(recipe_reserve(&self->recipe, layout->rows, error));
    int64_t nodes = layout->pipeline->node_count, tensors = (int64_t)layout->tensor_count;
    int64_t calls = tensors + nodes + 1; /* with that of the numbers */
    int64_t pieces = layout->rows * layout->pipeline->piece_count, places = layout->rows * nodes;
    int64_t draws = layout->rows * layout->pipeline->draw_values;
    int64_t bytes = (layout->rows + tensors + calls) * (int64_t)sizeof(void *) +
                    layout->rows * (int64_t)sizeof(row_state) +
                    2 * calls * (int64_t)sizeof(op_call);
    bytes = size_add(bytes, size_mul(pieces, sizeof(piece)));
    bytes = size_add(bytes, size_mul(draws, sizeof(draw_value)));
    bytes = size_add(bytes, size_mul(places, sizeof(row_shape) + sizeof(row_place)));
    TRY(buffer_reserve(&self->lists, bytes, error));
    self->pieces = BUFFER_ITEMS(self->lists, piece);
    self->rows = (void *)(self->pieces + pieces);
    self->draws = (void *)(self->rows + layout->rows);
    self->shapes = (void *)(self->draws + draws);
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

static void free_scratch(slot *self) {
    if (self->scratch)
        self->backend->table->buffer_destroy(self->backend->context, self->scratch,
                                             self->scratch_capacity, self->scratch_fence);
    self->scratch = NULL;
    self->scratch_capacity = 0;
}

/* Here and for the stage, doubling keeps a collator from allocating again and again. */
static collate_status reserve_scratch(slot *self, collate_error *error) {
    if (self->layout->scratch_bytes <= self->scratch_capacity)
        return COLLATE_OK;
    int64_t bytes = size_max(self->layout->scratch_bytes, size_mul(self->scratch_capacity, 2));
    free_scratch(self);
    void *memory;
    TRY(self->backend->table->buffer_create(self->backend->context, bytes, &memory,
                                            &self->scratch_fence, error));
    self->scratch = memory;
    self->scratch_capacity = bytes;
    return COLLATE_OK;
}

collate_status slot_reserve(slot *self, const backend *backend, const batch_layout *layout,
                            collate_error *error) {
    self->backend = backend;
    if (!self->kernels.copy)
        cpu_kernels_choose(&self->kernels);
    TRY(slot_reserve_lists(self, layout, error));
    TRY(reserve_scratch(self, error));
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
    free_scratch(self);
    recipe_free(&self->recipe);
    buffer_free(&self->lists);
}

collate_status slot_begin(slot *self, collate_error *error) {
    const backend *backend = self->backend;
    if (backend_is_host(backend))
        return COLLATE_OK;
    return backend->table->stage_wait(backend->context, self->stage, error);
}

void slot_sort(slot *self) {
    const batch_layout *layout = self->layout;
    recipe *recipe = &self->recipe;
    if (layout->sort_field < 0)
        return;
    int node = layout_node(layout, (size_t)layout->sort_field);
    for (recipe_row *row = recipe->rows; row < recipe->rows + recipe->count; row++)
        row->length = pipeline_length(layout->pipeline, node, recipe->epoch, recipe_take(row));
    recipe_sort(recipe);
}

static void add_to_job(slot *self, const op_call *call, backend_fence *fence) {
    self->job_calls[self->job_count] = *call;
    self->job_fences[self->job_count++] = fence;
}

const char *slot_address_of(const slot *self, int64_t row, int position, int64_t skipped,
                            const char *workspace) {
    const row_place *places = places_of(self, row), *place = &places[position];
    const row_place *holder = &places[place->holder];
    int64_t offset =
        place->offset + skipped * step_bytes(&self->layout->pipeline->nodes[position], place);
    if (holder->address)
        return holder->address + offset;
    return workspace && holder->held_at >= 0 ? workspace + holder->held_at + offset : NULL;
}

/* ---- The lengths, and whether they fit ---------------------------------------------------- */

/* Only these ops keep anything of a row's size. */
static bool op_fits(const slot *self, const pipeline_node *node) {
    if (!node->op || (!op_can_write_tensor(node->op) && node->op->kind != OP_CONVOLVE))
        return true;
    int64_t sum = 0;
    for (int64_t row = 0; row < self->recipe.count; row++) {
        if (shapes_of(self, row)[node->position].is_bypassed)
            continue;
        int64_t length = pipeline_needs(node, 0, &self->rows[row]).count;
        sum += length;
        if (length > node->op->longest || sum > node->op->sum)
            return false;
    }
    return true;
}

/* A transform whose worst case is wrong must give an error, and never a write out of bounds. */
collate_status slot_refuse_misfit(const slot *self, collate_error *error) {
    return FAIL(error, COLLATE_ERROR_STATE,
                "the batch with record \"%s\" is larger than the worst case that was planned for. "
                "This is a fault in libcollate; please report it.",
                self->keys[0]);
}

static collate_status shape_array(slot *self, size_t position, collate_error *error) {
    const batch_layout *layout = self->layout;
    const tensor_layout *plan = &layout->tensors[position];
    collate_tensor *tensor = &self->batch->tensors[position].tensor;
    int node = layout_node(layout, plan->field);
    length_totals lengths = slot_measure(self, node);
    int64_t longest = size_max(lengths.longest, self->pad_to ? self->pad_to[node] : 0);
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
                      .audio = plan->role != ROLE_POSITIONS && layout->fields[plan->field].is_audio,
                      .is_mask = plan->role == ROLE_MASK};
    int64_t size = dtype_size(call->dtype);
    if (call->total * size > plan->bytes)
        return slot_refuse_misfit(self, error);
    if (plan->role == ROLE_ARRAY) {
        self->totals.output_bytes += call->total * size;
        self->totals.padding_bytes += (call->total - lengths.sum * plan->width) * size;
    }
    return COLLATE_OK;
}

static collate_status shape_batch(slot *self, collate_error *error) {
    const batch_layout *layout = self->layout;
    bool fits = slot_place_rows(self);
    for (int i = 0; i < layout->pipeline->needed_count; i++)
        fits &= op_fits(self, needed_node(self, i));
    if (!fits || self->stage_used > layout->piece_bytes ||
        self->scratch_used > layout->scratch_bytes)
        return slot_refuse_misfit(self, error);
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (role_has_op(layout->tensors[i].role))
            TRY(shape_array(self, i, error));
    return COLLATE_OK;
}

/* ---- The calls ---------------------------------------------------------------------------- */

void slot_point_at_inputs(const slot *self, int64_t row, const pipeline_node *node, clip_row *clip,
                          const char *workspace) {
    op_term *terms = (op_term *)(self->stage_memory + clip->terms_at);
    for (int i = node->input_count - 1; i >= 0; i--) {
        int input = node->inputs[i];
        row_span span = pipeline_needs(node, i, &self->rows[row]);
        int64_t skipped = span.count > 0 ? span.first - shapes_of(self, row)[input].made.first : 0;
        clip->source = slot_address_of(self, row, input, skipped, workspace);
        clip->length = span.count;
        clip->dtype = places_of(self, row)[input].dtype;
        if (node->op->term_count == 0)
            continue;
        terms[i].source = clip->source;
        terms[i].length = clip->length;
        terms[i].dtype = (int32_t)clip->dtype;
        terms[i].channels = (int32_t)self->layout->pipeline->nodes[input].facts.width;
    }
}

static void list_clips(slot *self, const pipeline_node *node, op_call *call) {
    int64_t term_bytes = node->op->term_count * (int64_t)sizeof(op_term);
    int64_t span_bytes = (int64_t)(op_count_spans(node->op) * sizeof(frame_span));
    call->instance = node->instance;
    call->clips_at = take_stage(self, call->row_count * (int64_t)sizeof(clip_row));
    int64_t terms_at = take_stage(self, call->row_count * term_bytes);
    int64_t spans_at = take_stage(self, call->row_count * span_bytes);
    for (int64_t i = 0, before = 0; i < call->row_count;
         before += clip_of(self, call, i++)->frames) {
        const row_shape *shape = &shapes_of(self, i)[node->position];
        clip_row *clip = clip_of(self, call, i);
        *clip = (clip_row){.frames_before = before,
                           .spans_at = spans_at + i * span_bytes,
                           .terms_at = terms_at + i * term_bytes};
        op_row row = {clip, (frame_span *)(self->stage_memory + clip->spans_at),
                      (op_term *)(self->stage_memory + clip->terms_at)};
        for (int j = 0; j < node->op->term_count; j++)
            row.terms[j] = (op_term){.channel = CHANNELS_AS_THEY_ARE};
        if (shape->is_bypassed)
            continue;
        clip->frames = shape->made.count;
        clip->own_frames = shape->length;
        slot_point_at_inputs(self, i, node, clip, NULL);
        pipeline_describe_row(self->layout->pipeline, node, &self->rows[i], &row);
    }
}

/* An op that writes no tensor leaves its rows in the scratch, or else in their worker's hands. */
static void call_inner_op(slot *self, const pipeline_node *node) {
    const batch_layout *layout = self->layout;
    int64_t count = self->recipe.count;
    op_call *call = &self->node_calls[node->position];
    *call = (op_call){.out = layout->uses[node->position].is_staged ? self->scratch : NULL,
                      .width = node->op->width,
                      .rows_at = take_stage(self, count * (int64_t)sizeof(pad_row)),
                      .row_count = count,
                      .dtype = COLLATE_FLOAT32,
                      .layout = LAYOUT_PACKED};
    for (int64_t i = 0; i < count; i++) {
        const row_shape *shape = &shapes_of(self, i)[node->position];
        const row_place *place = &places_of(self, i)[node->position];
        pad_row *row = &rows_of(self, call)[i];
        *row = (pad_row){0};
        if (shape->is_bypassed)
            continue;
        row->begin =
            (call->out ? place->address - self->scratch : place->held_at) / (int64_t)sizeof(float);
        row->count = shape->made.count * call->width;
        call->span = size_max(call->span, row->count);
        /* On the host this would ask for streaming stores, and the row is read again at once. */
        call->total += layout->on_host ? 0 : row->count;
    }
    list_clips(self, node, call);
    if (!layout->on_host)
        add_to_job(self, call, self->scratch_fence);
}

static void point_at_count(slot *self, const op_call *call) {
    int64_t at = take_stage(self, call->span * (int64_t)sizeof(int32_t));
    for (int32_t i = 0; i < call->span; i++)
        ((int32_t *)(self->stage_memory + at))[i] = i;
    for (pad_row *row = rows_of(self, call); row < rows_of(self, call) + call->row_count; row++) {
        row->source = self->stage_address + at;
        row->dtype = COLLATE_INT32;
    }
}

static void call_tensor_op(slot *self, size_t position) {
    const batch_layout *layout = self->layout;
    const tensor_layout *plan = &layout->tensors[position];
    const pipeline_node *node = pipeline_node_of(layout->pipeline, plan->field);
    bool is_written = layout_writer(layout, plan), is_packed = plan->layout == LAYOUT_PACKED;
    bool pads_itself = is_written && node->facts.fixed_length && !is_packed;
    bool has_source = !is_written && plan->role == ROLE_ARRAY;
    op_call *call = &self->tensor_calls[position];
    call->rows_at = take_stage(self, call->row_count * (int64_t)sizeof(pad_row));
    for (int64_t i = 0, begin = 0; i < call->row_count; i++) {
        int64_t count =
            pads_itself ? call->span : shapes_of(self, i)[node->position].length * plan->width;
        rows_of(self, call)[i] =
            (pad_row){has_source ? slot_address_of(self, i, node->position, 0, NULL) : NULL, begin,
                      count, places_of(self, i)[node->position].dtype};
        begin += is_packed ? count : call->span;
    }
    if (plan->role == ROLE_POSITIONS)
        point_at_count(self, call);
    if (is_written)
        list_clips(self, node, call);
    if (!layout_is_direct(layout, plan))
        add_to_job(self, call, self->batch->tensors[position].values->fence);
}

/* The numbers cross the bus in the batch's one copy, as a single row of bytes. They are the
 * job's last output, which batch_use_stream relies on. */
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
    self->stage_used = self->scratch_used = 0;
    self->job_count = 0;
    self->totals = (slot_totals){0};
    TRY(shape_batch(self, error));
    for (int i = 0; i < layout->pipeline->needed_count; i++)
        if (needed_node(self, i)->op && !needed_node(self, i)->writes_tensor)
            call_inner_op(self, needed_node(self, i));
    for (size_t i = 0; i < layout->tensor_count; i++) {
        if (role_has_op(layout->tensors[i].role))
            call_tensor_op(self, i);
        else
            numbers_build(self, i);
    }
    if (self->batch->device_numbers)
        stage_numbers(self);
    return COLLATE_OK;
}

collate_status slot_submit(slot *self, collate_error *error) {
    self->stage_used += self->bundle_bytes;
    backend_job job = {self->stage_used, self->job_calls, self->job_fences, self->job_count,
                       self->decode};
    return self->backend->table->submit(self->backend->context, self->stage, &job, error);
}
