#include "convert/output.h"

#include <inttypes.h>
#include <string.h>

#include "convert/audio_source.h"
#include "convert/classes.h"
#include "convert/prepare.h"
#include "convert/roles.h"

collate_status output_check(const conversion *run, collate_error *error) {
    collate_writer *writer;
    TRY(collate_writer_open(run->request.output, run->call->options, &writer, error));
    collate_writer_close(writer);
    return COLLATE_OK;
}

static collate_status stop_at_bad_record(collate_error *error) {
    error->status = COLLATE_ERROR_DATA;
    size_t length = strlen(error->message);
    error_append(error, "%s No dataset was written. --skip-bad goes on without bad records.",
                 length > 0 && strchr(".?", error->message[length - 1]) ? "" : ".");
    return COLLATE_ERROR_DATA;
}

/* What is known to be bad should not wait behind hours of decoding. */
static collate_status check_known_problems(const conversion *run, collate_error *error) {
    FOR_EACH_ITEM (each, run) {
        if (!each->problem || each->is_filtered || run->request.skip_bad)
            continue;
        error_set(error, COLLATE_ERROR_DATA, "%s", each->problem);
        item_locate(each, each->key, error);
        return stop_at_bad_record(error);
    }
    return COLLATE_OK;
}

static collate_status check_rate(rate_tally *tally, int rate, const job *work,
                                 collate_error *error) {
    if (rate == 0 || rate == tally->rate)
        return COLLATE_OK;
    error_set(error, COLLATE_ERROR_DATA, "%d Hz", rate);
    item_locate(work->item, work->record.key, error);
    if (tally->rate == 0) {
        tally->rate = rate;
        tally->origin = *error;
        return COLLATE_OK;
    }
    collate_error other = *error;
    return FAIL(error, COLLATE_ERROR_DATA,
                "the sample rates differ (%.450s; %.450s). Give --sample-rate to resample.",
                tally->origin.message, other.message);
}

static collate_status check_rates(output *self, const job *work, collate_error *error) {
    rate_tally *tally = self->rates;
    for (const role *each = self->conversion->roles; each; each = each->next, tally++) {
        const collate_value *audio = each->is_audio ? job_find_value(work, each->field) : NULL;
        collate_status status =
            audio ? check_rate(tally, audio->sample_rate, work, error) : COLLATE_OK;
        if (status != COLLATE_OK)
            error_prefix(error, "field \"%s\"", each->field);
        TRY(status);
    }
    return check_rate(&self->main_rate, work->sample_rate, work, error);
}

static void count_written(output *self, const job *work) {
    int rate = work->sample_rate ? work->sample_rate : self->conversion->request.sample_rate;
    self->conversion->progress.written++;
    self->unknown_tokens += work->unknown_tokens;
    self->conversion->progress.audio_seconds += rate ? (double)work->samples / rate : 0;
}

static collate_status leave_out(output *self, collate_event event, collate_error *error) {
    collate_error why = *error;
    ++*(event == COLLATE_EVENT_SKIPPED ? &self->conversion->progress.skipped
                                       : &self->conversion->progress.filtered);
    if (self->note_left_out)
        return self->note_left_out(self, event, why.message, error);
    return conversion_tell(self->conversion, event, why.message, error);
}

static collate_status add_record(output *self, const job *work, collate_error *error) {
    int64_t found = -1;
    if (self->grown && work->record.key)
        TRY(collate_dataset_find(self->grown, work->record.key, &found, error));
    if (found >= 0)
        return FAIL(error, COLLATE_ERROR_RECORD,
                    "record \"%s\": the dataset has a record with this key already",
                    work->record.key);
    return collate_private_writer.add(self->writer, &work->record, work->clips, work->prepared,
                                      error);
}

static collate_status take_job(output *self, job *work, collate_error *error) {
    if (work->status == COLLATE_OK && work->filtered) {
        error_set(error, COLLATE_OK, "%s", work->filtered);
        item_locate(work->item, work->record.key, error);
        return leave_out(self, COLLATE_EVENT_FILTERED, error);
    }
    collate_status status = work->status;
    if (status == COLLATE_OK) {
        if (collate_private_writer.codec(self->writer) < CODEC_KEEP)
            TRY(check_rates(self, work, error));
        status = add_record(self, work, error);
        if (status == COLLATE_OK)
            count_written(self, work);
        if (status != COLLATE_ERROR_RECORD)
            return status;
    } else {
        *error = work->error;
    }
    /* The writer's messages name the record already. */
    bool is_named = work->status == COLLATE_OK;
    item_locate(work->item, is_named ? NULL : work->record.key, error);
    if (status == COLLATE_ERROR_MEMORY || status == COLLATE_ERROR_ARGUMENT)
        return status;
    if (!self->conversion->request.skip_bad)
        return stop_at_bad_record(error);
    return leave_out(self, COLLATE_EVENT_SKIPPED, error);
}

static bool is_linked(const job *work, const char *name) {
    for (size_t i = 0; i < work->clips.count; i++)
        if (strcmp(work->clips.items[i].field, name) == 0)
            return work->samples > 0;
    return false;
}

/* An index in the cache notices by its checksums that a linked file has changed. Of a file that it
 * has copied or left out, it would not. */
static void depend_on_unlinked_audio(conversion *run, job *work) {
    for (const field *each = work->item->fields; each; each = each->next) {
        const char *path =
            is_linked(work, each->name) ? NULL : audio_path_of(run, &work->arena, each);
        if (path)
            files_depend_on(run, path);
    }
}

collate_status output_begin(output *self, conversion *run, collate_error *error) {
    self->conversion = run;
    TRY(check_known_problems(run, error));
    TRY(conversion_tell(run, COLLATE_EVENT_WRITING, run->request.output, error));
    run->told_at = 0; /* so that the first record is told of */
    size_t roles = 0;
    for (const role *each = run->roles; each; each = each->next)
        roles++;
    self->rates = arena_zeros(&run->arena, roles * sizeof *self->rates);
    return roles_set_options(run, run->call->options, error);
}

collate_status output_start_loading(output *self, int64_t first, int64_t end,
                                    collate_error *error) {
    return pool_start(self->conversion, first, end, &self->loaders, error);
}

collate_status output_take_next(output *self, collate_error *error) {
    job *work = pool_next(self->loaders);
    TRY(take_job(self, work, error));
    if (self->conversion->call->stamps)
        depend_on_unlinked_audio(self->conversion, work);
    self->conversion->progress.bytes += work->bytes;
    return conversion_poll(self->conversion, error);
}

void output_stop_loading(output *self) {
    pool_stop(self->loaders);
    self->loaders = NULL;
}

collate_status output_finish(output *self, collate_error *error) {
    conversion *run = self->conversion;
    if (run->progress.written == 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "no record is left to write: %" PRId64 " filtered, %" PRId64 " skipped",
                    run->progress.filtered, run->progress.skipped + run->skipped_at_open);
    TRY(classes_store(run, self->writer, error));
    if (self->unknown_tokens > 0)
        note(run, "%" PRId64 " tokens are not in %s, and became <unk>", self->unknown_tokens,
             run->request.tokens);
    TRY(conversion_tell(run, COLLATE_EVENT_FINISHING, run->request.output, error));
    return collate_writer_finish(self->writer, error);
}

static collate_status write_dataset(void *context, collate_error *error) {
    output *self = context;
    conversion *run = self->conversion;
    TRY(output_begin(self, run, error));
    TRY(collate_writer_open(run->request.output, run->call->options, &self->writer, error));
    run->writer = self->writer;
    int64_t count = BUFFER_COUNT(run->items, void *);
    TRY(output_start_loading(self, 0, count, error));
    for (int64_t i = 0; i < count; i++)
        TRY(output_take_next(self, error));
    output_stop_loading(self);
    return output_finish(self, error);
}

collate_status output_write(conversion *run, collate_error *error) {
    output self = {.conversion = run};
    collate_status status = memory_guard(write_dataset, &self, error);
    output_stop_loading(&self);
    collate_writer_close(self.writer);
    return status;
}
