#include "convert/output.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/size.h"
#include "base/text.h"
#include "common/command.h"
#include "convert/classes.h"
#include "convert/pool.h"
#include "convert/progress.h"
#include "convert/source.h"

typedef struct {
    conversion *conversion;
    collate_writer *writer;
    int64_t written, filtered, skipped, bytes, unknown_tokens;
    double audio_seconds;
    int sample_rate;
    collate_error rate_origin; /* says which record set the rate */
    label_tally labels;
} output;

enum { PATIENCE_SECONDS = 3 }; /* after a signal, for the records that are being read */

static atomic_int caught_signal;
static atomic_bool is_reading;

static void on_signal(int number) {
    caught_signal = number;
    alarm(PATIENCE_SECONDS);
}

/* A read has stalled. The next run clears what this one leaves. */
static void on_alarm(int number) {
    (void)number;
    if (is_reading)
        raise(caught_signal);
}

/* A second signal ends the process at once. One that is ignored, as under nohup, stays so. */
static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file sizes is an error like a full disk */
}

collate_status output_check(const conversion *run, const collate_options *options,
                            collate_error *error) {
    collate_writer *writer;
    TRY(collate_writer_open(run->request.output, options, &writer, error));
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
        if (!each->problem || run->request.skip_bad)
            continue;
        error_set(error, COLLATE_ERROR_DATA, "%s", each->problem);
        item_locate(each, each->key, error);
        return stop_at_bad_record(error);
    }
    return COLLATE_OK;
}

static collate_status check_rate(output *self, const item *from, const job *work,
                                 collate_error *error) {
    if (work->sample_rate == 0 || work->sample_rate == self->sample_rate)
        return COLLATE_OK;
    error_set(error, COLLATE_ERROR_DATA, "%d Hz", work->sample_rate);
    item_locate(from, work->record.key, error);
    if (self->sample_rate == 0) {
        self->sample_rate = work->sample_rate;
        self->rate_origin = *error;
        return COLLATE_OK;
    }
    collate_error other = *error;
    return FAIL(error, COLLATE_ERROR_DATA,
                "the sample rates differ (%.450s; %.450s). Give --sample-rate to resample.",
                self->rate_origin.message, other.message);
}

static void count_written(output *self, const job *work) {
    int rate = work->sample_rate ? work->sample_rate : self->conversion->request.sample_rate;
    self->written++;
    self->unknown_tokens += work->unknown_tokens;
    self->audio_seconds += rate ? (double)work->samples / rate : 0;
    classes_tally(self->conversion, &self->labels, &work->record);
}

static collate_status take_job(output *self, const item *from, job *work, collate_error *error) {
    if (work->status == COLLATE_OK && work->filtered) {
        error_set(error, COLLATE_OK, "%s", work->filtered);
        item_locate(from, work->record.key, error);
        progress_print("filtered", error->message);
        self->filtered++;
        return COLLATE_OK;
    }
    collate_status status = work->status;
    if (status == COLLATE_OK) {
        TRY(check_rate(self, from, work, error));
        status = collate_writer_add(self->writer, &work->record, error);
        if (status == COLLATE_OK)
            count_written(self, work);
        if (status != COLLATE_ERROR_RECORD)
            return status;
    } else {
        *error = work->error;
    }
    /* The writer's messages name the record already. */
    item_locate(from, strncmp(error->message, "record ", 7) == 0 ? NULL : work->record.key, error);
    if (status == COLLATE_ERROR_MEMORY || status == COLLATE_ERROR_ARGUMENT)
        return status;
    if (!self->conversion->request.skip_bad)
        return stop_at_bad_record(error);
    progress_print("skipped", error->message);
    self->skipped++;
    return COLLATE_OK;
}

static collate_status write_items(output *self, collate_error *error) {
    conversion *run = self->conversion;
    pool *loaders;
    TRY(pool_start(run, &loaders, error));
    int64_t count = BUFFER_COUNT(run->items, void *), released_at = 0;
    progress shown = progress_start(count);
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; i < count && status == COLLATE_OK && !caught_signal; i++) {
        job *work = pool_next(loaders);
        status = take_job(self, BUFFER_ITEMS(run->items, item *)[i], work, error);
        self->bytes += work->bytes;
        progress_update(&shown, i + 1, self->bytes);
        source_release_pages(run, self->bytes, &released_at);
    }
    pool_stop(loaders);
    return status;
}

static collate_status write_dataset(output *self, collate_error *error) {
    is_reading = true;
    collate_status status = write_items(self, error);
    is_reading = false;
    TRY(status);
    if (caught_signal)
        return FAIL(error, COLLATE_ERROR_STATE, "no dataset was written");
    if (self->written == 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "no record is left to write: %" PRId64 " filtered, %" PRId64 " skipped",
                    self->filtered, self->skipped);
    TRY(classes_store(self->conversion, &self->labels, self->writer, error));
    progress_announce("Finishing", self->conversion->request.output);
    return collate_writer_finish(self->writer, error);
}

static void print_summary(const output *self, double seconds) {
    if (self->unknown_tokens > 0)
        note(self->conversion, "%" PRId64 " tokens are not in %s, and became <unk>",
             self->unknown_tokens, self->conversion->request.tokens);
    int64_t count = self->written + self->filtered + self->skipped;
    printf("%s: %" PRId64 " input record%s: %" PRId64 " written, %" PRId64 " filtered, %" PRId64
           " skipped (",
           text_escaped(self->conversion->request.output).text, count, count == 1 ? "" : "s",
           self->written, self->filtered, self->skipped);
    if (self->audio_seconds > 0)
        printf("%s of audio, ", spell_seconds(self->audio_seconds).text);
    printf("took %s)\n", spell_seconds(seconds).text);
}

collate_status output_write(conversion *run, const collate_options *options, double started,
                            collate_error *error) {
    TRY(check_known_problems(run, error));
    output self = {.conversion = run, .skipped = run->skipped_at_open};
    catch_signals();
    collate_status status = collate_writer_open(run->request.output, options, &self.writer, error);
    if (status == COLLATE_OK)
        status = write_dataset(&self, error);
    collate_writer_close(self.writer);
    string_set_free(&self.labels.distinct);
    progress_clear();
    if (status == COLLATE_OK) {
        print_summary(&self, machine_seconds() - started);
    } else if (caught_signal) {
        progress_print("interrupted", error->message);
        raise(caught_signal);
    }
    return status;
}
