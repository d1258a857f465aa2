#include "loader/decoding.h"

#include <string.h>

#include "base/log.h"
#include "loader/placing.h"

_Static_assert((int)DECODE_FRAME_ROWS == (int)FLAC_FRAME_ROWS, "the device takes what is stored");

/* An encoder falls back on plain samples, of 17 bits in a side channel, but it only estimates what
 * the others would take. */
enum { MOST_SAMPLE_BITS = 18, MOST_FRAME_OVERHEAD = 96 };

bool decoding_takes(const value_form *form) {
    return form && form->codec->find_frames && form->dtype == COLLATE_INT16;
}

static int64_t count_frames(int64_t rows) {
    return size_ceil_div(rows, FLAC_FRAME_ROWS);
}

int64_t bundle_head_bytes(int64_t rows) {
    return size_round_up((count_frames(rows) + 1) * (int64_t)sizeof(int64_t), PAD_ROW_ALIGNMENT);
}

static int64_t most_frame_bytes(int64_t rows, int64_t channels) {
    return size_add(size_ceil_div(size_mul(rows, channels * MOST_SAMPLE_BITS), 8),
                    size_mul(count_frames(rows), MOST_FRAME_OVERHEAD));
}

/* ---- Room ------------------------------------------------------------------------------------ */

static bool has_frames(const collate_dataset *dataset, size_t field) {
    for (int64_t i = 0; dataset && i < dataset->source_count; i++) {
        const field_index *index = dataset_field_index(dataset, i, field);
        for (size_t form = 0; form < index->form_count; form++)
            if (decoding_takes(&index->forms[form]))
                return true;
    }
    return false;
}

/* A piece takes either the room that its samples have in the stage already, or its bundle's. */
void decoding_size(batch_layout *layout, const pipeline_node *node) {
    if (!layout->gpu_decode || layout->on_host || !has_frames(node->records->dataset, node->stored))
        return;
    const node_use *use = &layout->uses[node->position];
    int64_t channels = field_width(&node->records->fields[node->stored]);
    int64_t row_bytes = channels * (int64_t)sizeof(int16_t);
    /* With a part of a frame at each end, which also pays for all rounding. */
    int64_t rows = size_add(use->sum, size_mul(layout->rows, INT64_C(3) * FLAC_FRAME_ROWS));
    int64_t bundles = size_add(most_frame_bytes(rows, channels), bundle_head_bytes(rows));
    layout->stage_bytes =
        size_add(layout->stage_bytes, size_max(bundles - size_mul(use->sum, row_bytes), 0));
    layout->scratch_bytes = size_add(layout->scratch_bytes, size_mul(rows, row_bytes));
    layout->piece_bytes = size_add(layout->piece_bytes, size_mul(layout->rows, sizeof(frame_run)));
    layout->decoded_nodes++;
}

void decoding_warn(const batch_layout *layout) {
    if (layout->gpu_decode && !layout->on_host && layout->decoded_nodes == 0)
        log_message(COLLATE_LOG_WARNING, "option gpu_decode does nothing here: it is for audio of "
                                         "16 bits that was stored with codec=flac");
}

/* ---- A batch --------------------------------------------------------------------------------- */

void decoding_start(slot *self) {
    int64_t most_runs = self->recipe.count * self->layout->decoded_nodes;
    self->decode =
        (decode_call){.runs_at = take_stage(self, most_runs * (int64_t)sizeof(frame_run))};
    self->bundle_bytes = 0;
}

void decoding_place(slot *self, const piece *piece, const char *kept, row_place *place) {
    const location *value = &piece->location;
    int64_t channels = field_width(&value->source->fields[value->field]);
    int64_t row_bytes = channels * (int64_t)sizeof(int16_t);
    int64_t frame = piece->skipped_bytes / row_bytes / FLAC_FRAME_ROWS;
    int64_t end = size_round_up((piece->skipped_bytes + piece->bytes) / row_bytes, FLAC_FRAME_ROWS);
    int64_t first = frame * FLAC_FRAME_ROWS, rows = size_min(end, value->length) - first;
    decode_call *call = &self->decode;
    frame_run *run = (frame_run *)(self->stage_memory + call->runs_at) + call->run_count++;
    *run = (frame_run){.out = self->scratch + take_room(&self->scratch_used, rows * row_bytes),
                       .rows = rows,
                       .frames_before = call->frame_count,
                       .channels = (int32_t)channels};
    call->frame_count += count_frames(rows);
    if (kept) {
        run->starts = (const int64_t *)kept + frame;
        run->bytes = kept + bundle_head_bytes(value->length);
    }
    place->run = run;
    place->address = run->out + (piece->skipped_bytes - first * row_bytes);
}

bool decoding_needs_frames(const row_place *place) {
    return place->run && !place->run->bytes;
}

static collate_status refuse(const piece *piece, const char *why, collate_error *error) {
    error_set(error, COLLATE_ERROR_DATA, "%s", why);
    reader_name_value(&piece->location, error);
    return COLLATE_ERROR_DATA;
}

/* A bundle's size is known only now, so it goes to the end of the stage. */
collate_status decoding_stage(slot *self, const piece *piece, const row_place *place,
                              reader *reader, collate_error *error) {
    frame_run *run = place->run;
    frame_list frames;
    TRY(reader_find_frames(reader, piece, &frames, error));
    int64_t head = bundle_head_bytes(run->rows), bytes = frames.starts[frames.count];
    if (bytes > most_frame_bytes(run->rows, run->channels))
        return refuse(piece, "its FLAC frames are too large for gpu_decode", error);
    int64_t size = head + size_round_up(bytes, PAD_ROW_ALIGNMENT);
    int64_t at = self->stage_used +
                 atomic_fetch_add_explicit(&self->bundle_bytes, size, memory_order_relaxed);
    if (at + size > self->stage_capacity)
        return slot_refuse_misfit(self, error);
    memcpy(self->stage_memory + at, frames.starts, (size_t)(frames.count + 1) * sizeof(int64_t));
    self->kernels.copy(self->stage_memory + at + head, frames.bytes, bytes, true, NULL);
    run->starts = (const int64_t *)(self->stage_address + at);
    run->bytes = self->stage_address + at + head;
    return COLLATE_OK;
}

collate_status decoding_check(slot *self, collate_error *error) {
    TRY(self->backend->table->stage_wait(self->backend->context, self->stage, error));
    collate_status status = COLLATE_OK;
    for (int64_t row = 0; row < self->recipe.count; row++) {
        for (int i = 0; i < self->layout->pipeline->needed_count; i++) {
            const pipeline_node *node = needed_node(self, i);
            const frame_run *run = node->type ? NULL : places_of(self, row)[node->position].run;
            if (!run || !run->is_damaged)
                continue;
            status = refuse(piece_of(self, row, node), FLAC_DAMAGE, error);
            reader_advise(node->records->dataset, !self->skips_bad_records, error);
            self->recipe.rows[row].has_failed = self->skips_bad_records;
        }
    }
    return status;
}
