#include "convert/parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/size.h"
#include "convert/audio_source.h"
#include "convert/output.h"
#include "convert/part_report.h"
#include "formats/native/format.h"

/* Several stripes a rank even out a list that is sorted by length. */
enum { MOST_IN_STRIPE = 16384, STRIPES_A_RANK = 4 };

typedef struct {
    output output;
    team *team;
    int rank, size;
    int64_t count, stripe;
    uint64_t stamp;
    char *draft;   /* the folder of the part that is being written, or NULL */
    buffer report; /* a part_report and its messages */
    int64_t notes_reported, kept;
} sharing;

static part_report *report_of(const sharing *self) {
    return BUFFER_ITEMS(self->report, part_report);
}

static const char *folder_of(const sharing *self, arena *memory, int64_t first) {
    return arena_format(memory, "%s/%016" PRIx64 "-%" PRId64, team_folder(self->team), self->stamp,
                        first);
}

/* The lists are in the name of every part, but a file that they name can change too. */
static uint64_t stamp_items(const conversion *run, int64_t first, int64_t end) {
    uint64_t sum = 0;
    for (int64_t i = first; i < end; i++) {
        const item *each = BUFFER_ITEMS(run->items, item *)[i];
        sum = checksum_join(sum, each->key ? checksum(each->key, strlen(each->key)) : 0);
        for (const field *value = each->fields; value && !each->problem; value = value->next) {
            arena memory = {0};
            const char *path = audio_path_of(run, &memory, value);
            if (path)
                sum = checksum_join(sum, file_stamp(path));
            arena_free(&memory);
        }
    }
    return sum;
}

/* ---- Reports --------------------------------------------------------------------------------- */

static bool read_report(sharing *self, const char *folder, arena *memory, int64_t first) {
    return part_report_read(&self->report, folder, memory) && report_of(self)->end > first &&
           report_of(self)->end <= self->count;
}

static collate_status add_message(output *output, collate_event event, const char *text,
                                  collate_error *error) {
    return part_report_add_message(&((sharing *)output)->report, event, text, error);
}

/* The workers may be adding more. */
static collate_status add_notes(sharing *self, collate_error *error) {
    conversion *run = self->output.conversion;
    collate_status status = COLLATE_OK;
    pthread_mutex_lock(&run->note_lock);
    while (status == COLLATE_OK && self->notes_reported < run->notes.count)
        status = add_message(&self->output, COLLATE_EVENT_NOTE,
                             string_set_at(&run->notes, self->notes_reported++), error);
    pthread_mutex_unlock(&run->note_lock);
    return status;
}

/* Adds a report's counts to the conversion's or, with a `sign` of -1, takes them away. */
static void count_in(sharing *self, const part_report *part, int sign) {
    collate_progress *counts = &self->output.conversion->progress;
    counts->written += sign * part->written;
    counts->filtered += sign * part->filtered;
    counts->skipped += sign * part->skipped;
    counts->audio_seconds += sign * part->audio_seconds;
    self->output.unknown_tokens += sign * part->unknown_tokens;
}

static part_report counts_so_far(const sharing *self) {
    const collate_progress *counts = &self->output.conversion->progress;
    return (part_report){.written = counts->written,
                         .filtered = counts->filtered,
                         .skipped = counts->skipped,
                         .unknown_tokens = self->output.unknown_tokens,
                         .audio_seconds = counts->audio_seconds};
}

/* ---- Writing parts --------------------------------------------------------------------------- */

static void drop_draft(sharing *self) {
    output *output = &self->output;
    if (output->writer != output->conversion->writer)
        collate_writer_close(output->writer);
    output->writer = NULL;
    if (self->draft)
        team_remove(self->draft);
    free(self->draft);
    self->draft = NULL;
}

static collate_status begin_part(sharing *self, collate_error *error) {
    if (asprintf(&self->draft, "%s/draft-%d-XXXXXX", team_folder(self->team), self->rank) < 0) {
        self->draft = NULL;
        return FAIL_MEMORY(error);
    }
    if (!mkdtemp(self->draft))
        return FAIL_ERRNO(error, "cannot write in %s", team_folder(self->team));
    self->report.size = 0;
    TRY(buffer_append(&self->report, &(part_report){0}, sizeof(part_report), error));
    return collate_private_writer.open_part(self->draft, self->output.conversion->call->options,
                                            &self->output.writer, error);
}

/* If two ranks write one part, they write the same, and the first stays. */
static collate_status end_part(sharing *self, arena *memory, int64_t first, int64_t end,
                               const part_report *before, collate_error *error) {
    count_in(self, before, -1);
    part_report *report = report_of(self);
    *report = counts_so_far(self);
    count_in(self, before, 1);
    report->end = end;
    report->stamp = stamp_items(self->output.conversion, first, end);
    report->tally = *collate_private_writer.tally(self->output.writer);
    if (report->written > 0)
        TRY(collate_writer_finish(self->output.writer, error));
    TRY(add_notes(self, error));
    TRY(part_report_write(&self->report, self->draft, memory, error));
    const char *folder = folder_of(self, memory, first);
    if (rename(self->draft, folder) != 0 && errno != ENOTEMPTY && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot put %s in place", folder);
    drop_draft(self);
    return COLLATE_OK;
}

static bool has_shard(const char *folder, arena *memory) {
    collate_dataset *dataset;
    if (collate_dataset_open(folder, NULL, &dataset, NULL) != COLLATE_OK)
        return false;
    bool needs_one = collate_dataset_summary(dataset)->shards > 0;
    collate_dataset_close(dataset);
    return !needs_one || path_exists(path_inside(memory, folder, FORMAT_FIRST_SHARD_NAME));
}

/* Leaves its report at hand. A part that cannot be used is removed. */
static bool is_finished(sharing *self, arena *memory, int64_t first, int64_t stripe_end) {
    const char *folder = folder_of(self, memory, first);
    if (read_report(self, folder, memory, first) && report_of(self)->end <= stripe_end &&
        report_of(self)->stamp ==
            stamp_items(self->output.conversion, first, report_of(self)->end) &&
        (report_of(self)->written == 0 ||
         (path_exists(path_inside(memory, folder, FORMAT_INDEX_NAME)) &&
          has_shard(folder, memory))))
        return true;
    team_remove(folder);
    return false;
}

static void stop_loading(sharing *self) {
    conversion *run = self->output.conversion;
    output_stop_loading(&self->output);
    if (run->writer != self->output.writer)
        collate_writer_close(run->writer);
    run->writer = NULL;
}

/* The first writer prepares for those after it, so that the workers need not stop between parts. */
static collate_status write_part(sharing *self, arena *memory, int64_t *at, int64_t stripe_end,
                                 collate_error *error) {
    output *output = &self->output;
    int64_t first = *at;
    part_report before = counts_so_far(self);
    TRY(begin_part(self, error));
    if (!output->loaders) {
        output->conversion->writer = output->writer;
        TRY(output_start_loading(output, first, stripe_end, error));
    } else {
        team_remove(folder_of(self, memory, first));
    }
    for (; *at < stripe_end && !collate_private_writer.is_full(output->writer); ++*at) {
        TRY(output_take_next(output, error));
        TRY(team_check(self->team, error));
    }
    return end_part(self, memory, first, *at, &before, error);
}

static collate_status write_stripe(sharing *self, int64_t at, collate_error *error) {
    arena *memory = &self->output.conversion->arena;
    int64_t end = size_min(at + self->stripe, self->count);
    for (; at < end && is_finished(self, memory, at, end); at = report_of(self)->end) {
        count_in(self, report_of(self), 1);
        self->kept += report_of(self)->end - at;
        TRY(conversion_poll(self->output.conversion, error));
    }
    while (at < end)
        TRY(write_part(self, memory, &at, end, error));
    stop_loading(self);
    return COLLATE_OK;
}

static collate_status write_share(sharing *self, int rank, collate_error *error) {
    int64_t step = self->size * self->stripe;
    for (int64_t at = rank * self->stripe; at < self->count; at += step)
        self->output.conversion->own_records += size_min(self->stripe, self->count - at);
    for (int64_t at = rank * self->stripe; at < self->count; at += step)
        TRY(write_stripe(self, at, error));
    return COLLATE_OK;
}

/* ---- Joining them ---------------------------------------------------------------------------- */

static collate_status join_parts(sharing *self, collate_error *error) {
    output *output = &self->output;
    conversion *run = output->conversion;
    part_report own = counts_so_far(self);
    count_in(self, &own, -1);
    run->own_records = -1;
    TRY(collate_writer_open(run->request.output, run->call->options, &output->writer, error));
    for (int64_t at = 0; at < self->count; at = report_of(self)->end) {
        const char *folder = folder_of(self, &run->arena, at);
        if (!read_report(self, folder, &run->arena, at))
            return FAIL(error, COLLATE_ERROR_DATA,
                        "%s is missing or damaged. Run the command again to make it anew", folder);
        if (report_of(self)->written > 0)
            TRY(collate_private_writer.add_part(output->writer, folder, &report_of(self)->tally,
                                                error));
        count_in(self, report_of(self), 1);
        TRY(part_report_tell(&self->report, run, error));
    }
    return output_finish(output, error);
}

/* A part's writer knows nothing of the dataset that it is to be added to. */
static collate_status open_grown(sharing *self, collate_error *error) {
    conversion *run = self->output.conversion;
    const char *index = path_inside(&run->arena, run->request.output, FORMAT_INDEX_NAME);
    if (!run->call->settings->append || !path_exists(index))
        return COLLATE_OK;
    self->stamp = checksum_join(self->stamp, file_stamp(index));
    TRY(collate_dataset_open(run->request.output, NULL, &self->output.grown, error));
    if (run->call->settings->codec != UNSET)
        return COLLATE_OK;
    return collate_options_set(run->call->options, "codec",
                               collate_dataset_summary(self->output.grown)->codec, error);
}

static collate_status share_out(void *context, collate_error *error) {
    sharing *self = context;
    conversion *run = self->output.conversion;
    run->own_records = 0;
    self->notes_reported = run->notes.count; /* rank 0 has these itself */
    TRY(output_begin(&self->output, run, error));
    TRY(open_grown(self, error));
    TRY(write_share(self, self->rank, error));
    team_say_done(self->team, self->stamp);
    if (self->rank > 0)
        return team_await_end(self->team, error);
    if (self->kept > 0)
        note(run, "it goes on from an earlier run, whose finished shards are kept");
    for (int rank = 1; rank < self->size; rank++) {
        bool is_done;
        TRY(team_await_rank(self->team, rank, self->stamp, &is_done, error));
        if (is_done)
            continue;
        note(run,
             "a rank has not come to %s or has stopped, so rank 0 does its share. If only rank "
             "0 is to convert, --world-size=1 saves the wait",
             run->request.output);
        TRY(write_share(self, rank, error));
    }
    return join_parts(self, error);
}

collate_status parts_write(conversion *run, team *team, collate_error *error) {
    const settings *given = run->call->settings;
    sharing self = {{.conversion = run, .note_left_out = add_message},
                    team,
                    (int)given->rank,
                    (int)given->world_size,
                    .count = BUFFER_COUNT(run->items, void *)};
    self.stripe = size_min(
        size_max(size_ceil_div(self.count, given->world_size * STRIPES_A_RANK), 1), MOST_IN_STRIPE);
    uint64_t request = checksum_join(run->input_stamp, run->call->options_stamp);
    uint64_t version = checksum(COLLATE_VERSION, sizeof COLLATE_VERSION);
    self.stamp = checksum_join(checksum_join(request, (uint64_t)self.stripe),
                               checksum_join((uint64_t)self.count, version));
    collate_status status = memory_guard(share_out, &self, error);
    stop_loading(&self);
    drop_draft(&self);
    collate_dataset_close(self.output.grown);
    buffer_free(&self.report);
    return status;
}
