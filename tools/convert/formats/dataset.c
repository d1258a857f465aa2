/* What the library opens by itself: its own datasets, and other people's HDF5 files. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/convert.h"
#include "base/size.h"
#include "base/text.h"
#include "convert/input.h"
#include "convert/trial.h"

/* Of processor time, for one open or one record. Sound files take a small part of it. */
enum { LEAST_SECONDS = 30, BYTES_A_SECOND = 100000 };

typedef struct {
    collate_dataset *dataset;
    const char *path;
    int64_t index;
} stored_record;

typedef struct {
    const stored_record *record;
    const collate_field *field;
} stored_value;

/* HDF5 can damage memory in the trial without crashing, and crash on the same file later. */
static _Thread_local const char *file_in_hand;

static void on_crash(int number) {
    if (!file_in_hand) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    escaped_text path = text_escaped(file_in_hand);
    const char *parts[] = {"\ncollate-convert: ", path.text,
                           ": reading it crashed HDF5, so it is probably damaged\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    _Exit(EXIT_FAILURE);
}

static void watch_for_crashes(void) {
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_crash}, NULL);
}

bool hdf5_recognise(span bytes) {
    for (int64_t at = 0; at < bytes.size; at = size_max(512, 2 * at)) /* past a user block */
        if (span_has(bytes, at, "\x89HDF\r\n\x1a\n", 8))
            return true;
    return false;
}

static collate_status read_record(const stored_record *from, collate_record **record,
                                  collate_error *error) {
    file_in_hand = from->path;
    collate_status status = collate_dataset_read(from->dataset, from->index, record, error);
    file_in_hand = NULL;
    return status;
}

/* Inputs may number their classes differently, so ids travel as names. */
static collate_status name_class(const collate_field *from, collate_value *value,
                                 collate_error *error) {
    int64_t id = element_as_integer(element_load(value->data, value->dtype, 0), value->dtype);
    if (id < 0 || (size_t)id >= from->class_count)
        return FAIL(error, COLLATE_ERROR_DATA, "field \"%s\": class %" PRId64 " has no name",
                    from->name, id);
    value->dtype = COLLATE_TEXT;
    value->data = from->classes[id];
    return COLLATE_OK;
}

static bool holds_one_class(const collate_field *from) {
    return from->class_count > 0 && from->ndim == 0;
}

static collate_status load(const void *data, job *work, collate_value *value,
                           collate_error *error) {
    const stored_value *source = data;
    if (!work->stored) {
        TRY(read_record(source->record, &work->stored, error));
        work->record.key = work->stored->key;
    }
    for (size_t i = 0; i < work->stored->value_count; i++) {
        const char *name = value->name;
        if (strcmp(work->stored->values[i].name, source->field->name) != 0)
            continue;
        *value = work->stored->values[i];
        value->name = name;
        if (source->field->is_audio)
            value->sample_rate = source->field->sample_rate;
        /* The pool bounds its memory by the arenas' sizes. */
        work->arena.bytes += size_product(value->shape, value->ndim) * dtype_size(value->dtype);
        return holds_one_class(source->field) ? name_class(source->field, value, error)
                                              : COLLATE_OK;
    }
    return FAIL(error, COLLATE_ERROR_DATA, "field \"%s\" is missing", source->field->name);
}

/* The library drops the bad records of an HDF5 file as it opens it, and tells only its log. */
static void on_message(void *context, collate_log_level level, const char *message) {
    conversion *run = context;
    bool is_skip = level == COLLATE_LOG_WARNING && strstr(message, "\" is skipped: ");
    run->skipped_at_open += tell_once(run, is_skip ? "skipped" : "note", message) && is_skip;
}

static collate_status open_with(const request *asked, const char *path, const char *dtype,
                                collate_dataset **dataset, collate_error *error) {
    const char *const chosen[][2] = {{"dtype", dtype},
                                     {"audio_field", asked->audio_field},
                                     {"hdf5_group", asked->hdf5_group},
                                     {"on_bad_record", asked->skip_bad ? "skip" : NULL}};
    collate_options *options;
    TRY(collate_options_create(&options, error));
    collate_status status = COLLATE_OK;
    for (size_t i = 0; i < COUNT_OF(chosen) && status == COLLATE_OK; i++)
        if (chosen[i][1])
            status = collate_options_set(options, chosen[i][0], chosen[i][1], error);
    file_in_hand = path;
    if (status == COLLATE_OK)
        status = collate_dataset_open(path, options, dataset, error);
    file_in_hand = NULL;
    collate_options_destroy(options);
    return status;
}

/* Audio comes as float32 by default. The writer takes that back to int16 without loss, but
 * other types must be asked for. */
static collate_status open_as_stored(conversion *run, const char *path, collate_dataset **dataset,
                                     collate_error *error) {
    TRY(open_with(&run->request, path, NULL, dataset, error));
    const collate_field *each;
    for (size_t i = 0; (each = collate_dataset_field(*dataset, i)); i++) {
        if (!each->is_audio || each->dtype == COLLATE_FLOAT32 || each->dtype == COLLATE_INT16)
            continue;
        const char *stored =
            arena_format(&run->arena, "%s:%s", each->name, collate_dtype_name(each->dtype));
        collate_dataset_close(*dataset);
        return open_with(&run->request, path, stored, dataset, error);
    }
    return COLLATE_OK;
}

static void learn_key(conversion *run, item *into, const stored_record *from) {
    collate_record *record;
    collate_error error;
    if (read_record(from, &record, &error) != COLLATE_OK) {
        item_reject(run, into, "%s", error.message);
        return;
    }
    into->key = arena_format(&run->arena, "%s", record->key);
    collate_record_free(record);
}

/* The library puts an axis that varies first, wherever an HDF5 file has it. */
static bool varies(const collate_dataset *dataset, const collate_field *from) {
    return size_mul(from->shape[0], collate_dataset_summary(dataset)->records) !=
           from->total_length;
}

static void add_record(conversion *run, stored_record record) {
    const stored_record *kept = arena_copy(&run->arena, &record, sizeof record);
    item *added = item_add(run, record.path, 0);
    added->number = record.index + 1;
    if (run->request.labels || run->request.weights)
        learn_key(run, added, kept);
    const collate_field *each;
    for (size_t i = 0; (each = collate_dataset_field(record.dataset, i)); i++) {
        stored_value source = {kept, each};
        item_add_field(run, added, each->name,
                       (field){.dtype = holds_one_class(each) ? COLLATE_TEXT : each->dtype,
                               .ndim = (uint8_t)each->ndim,
                               .is_audio = each->is_audio,
                               .is_time_first = varies(record.dataset, each),
                               .load = load,
                               .data = arena_copy(&run->arena, &source, sizeof source)});
    }
}

collate_status dataset_read(conversion *run, const char *path, collate_error *error) {
    watch_for_crashes();
    collate_log_set(on_message, run);
    collate_dataset *dataset;
    TRY(open_as_stored(run, path, &dataset, error));
    BUFFER_PUSH(&run->datasets, void *, dataset);
    const collate_field *each;
    for (size_t i = 0; (each = collate_dataset_field(dataset, i)); i++) {
        if (run->request.tokens || (run->request.labels && strcmp(each->name, "label") == 0))
            continue; /* the label is about to be replaced */
        for (size_t c = 0; c < each->class_count; c++)
            TRY(string_set_add(&conversion_add_classes(run, each->name)->names, each->classes[c],
                               NULL, error));
    }
    for (int64_t i = 0; i < collate_dataset_summary(dataset)->records; i++)
        add_record(run, (stored_record){dataset, path, i});
    return COLLATE_OK;
}

typedef struct {
    conversion *run;
    const char *path;
    int64_t seconds;
    bool reads_through_hdf5;
} rehearsal;

static void on_rehearsed_message(void *context, collate_log_level level, const char *message) {
    (void)level;
    ((rehearsal *)context)->reads_through_hdf5 |= strstr(message, "so HDF5 reads it") != NULL;
}

/* Makes every call to HDF5 that the conversion will. A record that fails is reported at its turn.
 */
static collate_status rehearse(void *context, collate_error *error) {
    rehearsal *self = context;
    collate_dataset *dataset;
    collate_log_set(on_rehearsed_message, self);
    trial_allow(self->seconds);
    if (open_with(&self->run->request, self->path, NULL, &dataset, error) != COLLATE_OK) {
        collate_log_set(on_message, self->run); /* once more, for the notes that explain it */
        trial_allow(self->seconds);
        return open_with(&self->run->request, self->path, NULL, &dataset, error);
    }
    for (int64_t i = 0; self->reads_through_hdf5 && i < collate_dataset_summary(dataset)->records;
         i++) {
        collate_record *record;
        trial_allow(self->seconds);
        if (collate_dataset_read(dataset, i, &record, NULL) == COLLATE_OK)
            collate_record_free(record);
    }
    collate_dataset_close(dataset);
    return COLLATE_OK;
}

collate_status hdf5_read(conversion *run, const char *path, int64_t bytes, collate_error *error) {
    rehearsal rehearsal = {run, path, LEAST_SECONDS + bytes / BYTES_A_SECOND, false};
    TRY(trial_run("reading it with libhdf5", rehearse, &rehearsal, error));
    return dataset_read(run, path, error);
}
