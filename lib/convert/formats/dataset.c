/* What the library opens by itself: its own datasets, and other people's HDF5 files. */
#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "convert/audio.h"
#include "convert/classes.h"
#include "convert/input.h"
#include "convert/prepare.h"
#include "convert/roles.h"
#include "formats/hdf5/signature.h"
#include "formats/native/format.h"

typedef struct {
    collate_dataset *dataset;
    const char *path;
    int64_t index;
} stored_record;

typedef struct {
    const stored_record *record;
    size_t position;
} stored_value;

bool hdf5_recognise(span bytes) {
    for (int64_t at = 0; at < bytes.size; at = hdf5_next_signature_place(at))
        if (span_has(bytes, at, HDF5_SIGNATURE, HDF5_SIGNATURE_BYTES))
            return true;
    return false;
}

/* Inputs may number their classes differently, so ids travel as names. */
static bool travels_as_names(const conversion *run, const collate_field *from) {
    return from->class_count > 0 &&
           (from->ndim == 0 || (from->ndim == 1 && classes_are_several(run, from->name)));
}

static collate_status find_origin(const stored_value *source, job *work, const collate_value *value,
                                  collate_error *error) {
    const collate_writer *writer = work->conversion->writer;
    if (!writer || collate_private_writer.codec(writer) < CODEC_KEEP)
        return COLLATE_OK;
    stored_file file = {0};
    collate_status status = collate_private_writer.read_stored_file(
        source->record->dataset, source->record->index, source->position, &file, error);
    span bytes = {.size = file.bytes.size};
    bytes.data = arena_adopt(&work->arena, &file.bytes);
    TRY(status);
    return bytes.data ? audio_trace(&file, bytes, work, value, error) : COLLATE_OK;
}

static collate_status load(const void *data, job *work, collate_value *value,
                           collate_error *error) {
    const stored_value *source = data;
    const collate_field *from = collate_dataset_field(source->record->dataset, source->position);
    if (!work->stored) {
        TRY(collate_dataset_read(source->record->dataset, source->record->index, &work->stored,
                                 error));
        work->record.key = work->stored->key;
    }
    for (size_t i = 0; i < work->stored->value_count; i++) {
        const char *name = value->name;
        if (strcmp(work->stored->values[i].name, from->name) != 0)
            continue;
        *value = work->stored->values[i];
        value->name = name;
        if (!from->is_audio)
            value->sample_rate = 0;
        /* The pool bounds its memory by the arenas' sizes. */
        work->arena.bytes += size_product(value->shape, value->ndim) * dtype_size(value->dtype);
        return from->is_audio ? find_origin(source, work, value, error) : COLLATE_OK;
    }
    return FAIL(error, COLLATE_ERROR_DATA, "field \"%s\" is missing", from->name);
}

void dataset_fetch_labels(conversion *run, item *record, field *labels) {
    if (labels->load != load)
        return;
    const stored_value *source = labels->data;
    const stored_record *stored = source->record;
    const collate_field *from = collate_dataset_field(stored->dataset, source->position);
    if (from->dtype != COLLATE_TEXT && !travels_as_names(run, from))
        return;
    record->key = collate_dataset_key(stored->dataset, stored->index);
    job work = {0};
    collate_value value = {.name = from->name};
    collate_error error;
    bool is_in_index =
        collate_dataset_peek(stored->dataset, stored->index, source->position, &value) &&
        value.data;
    if (!is_in_index && load(source, &work, &value, &error) != COLLATE_OK)
        item_reject(run, record, "%s", error.message);
    else if (from->dtype == COLLATE_TEXT)
        field_replace(labels,
                      (field){.dtype = COLLATE_TEXT,
                              .data = is_in_index ? value.data
                                                  : arena_format(&run->arena, "%s",
                                                                 (const char *)value.data)});
    else
        field_replace(labels, (field){.dtype = COLLATE_TEXT,
                                      .data = classes_name_ids(run, record, from, &value)});
    job_clear(&work);
}

/* The library must know the audio, to scale it and to find its rate. Other fields that field_rate
 * names need not be in the input, as the label from --labels is not. */
static collate_status choose_audio(conversion *run, collate_options *options,
                                   collate_error *error) {
    const setting_list *named = &run->call->settings->audio_fields;
    const char *names = "";
    for (size_t i = 0; i < named->count; i++) {
        const role *own = roles_find(run, named->items[i].field);
        names = arena_format(&run->arena, "%s,%s", names, own->field);
        if (own->rate > 0 && !own->rate_origin)
            TRY(collate_options_set(options, "field_rate",
                                    arena_format(&run->arena, "%s:%.17g", own->field, own->rate),
                                    error));
    }
    return *names ? collate_options_set(options, "audio_fields", names + 1, error) : COLLATE_OK;
}

static collate_status choose_options(const request *asked, collate_options *options,
                                     collate_error *error) {
    const char *const chosen[][2] = {{"audio_field", asked->audio_field},
                                     {"hdf5_group", asked->hdf5_group},
                                     {"on_bad_record", asked->skip_bad ? "skip" : NULL}};
    for (size_t i = 0; i < COUNT_OF(chosen); i++)
        if (chosen[i][1])
            TRY(collate_options_set(options, chosen[i][0], chosen[i][1], error));
    return COLLATE_OK;
}

/* Audio comes as float32 by default. The writer takes that back to int16 without loss, but
 * other types must be asked for. */
static collate_status open_as_stored(conversion *run, const char *path, collate_options *options,
                                     collate_dataset **dataset, collate_error *error) {
    TRY(collate_dataset_open(path, options, dataset, error));
    const collate_field *each;
    bool has_other_type = false;
    collate_status status = COLLATE_OK;
    for (size_t i = 0; status == COLLATE_OK && (each = collate_dataset_field(*dataset, i)); i++) {
        if (!each->is_audio || each->dtype == COLLATE_FLOAT32 || each->dtype == COLLATE_INT16)
            continue;
        const char *stored =
            arena_format(&run->arena, "%s:%s", each->name, collate_dtype_name(each->dtype));
        status = collate_options_set(options, "dtype", stored, error);
        has_other_type = true;
    }
    if (!has_other_type)
        return COLLATE_OK;
    collate_dataset_close(*dataset);
    TRY(status);
    return collate_dataset_open(path, options, dataset, error);
}

static collate_status open_input(conversion *run, const char *path, bool is_foreign,
                                 collate_dataset **dataset, collate_error *error) {
    collate_options *options;
    TRY(collate_options_create(&options, error));
    collate_status status = choose_options(&run->request, options, error);
    if (status == COLLATE_OK)
        status = choose_audio(run, options, error);
    if (status == COLLATE_OK && is_foreign) {
        run->progress.options = options;
        status = conversion_tell(run, COLLATE_EVENT_HDF5, path, error);
        run->progress.options = NULL;
    }
    if (status == COLLATE_OK)
        status = open_as_stored(run, path, options, dataset, error);
    collate_options_destroy(options);
    return status;
}

static void learn_key(conversion *run, item *into, const stored_record *from) {
    collate_record *record;
    collate_error error;
    if (collate_dataset_read(from->dataset, from->index, &record, &error) != COLLATE_OK) {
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
        stored_value source = {kept, i};
        item_add_field(run, added, each->name,
                       (field){.dtype = each->dtype,
                               .ndim = (uint8_t)each->ndim,
                               .is_audio = each->is_audio,
                               .is_time_first = each->rate > 0 || varies(record.dataset, each),
                               .has_rate = each->has_rate,
                               .load = load,
                               .data = arena_copy(&run->arena, &source, sizeof source)});
    }
}

/* The name under which a field is written, or NULL if another takes its place. */
static const char *stored_name(const request *asked, const char *name) {
    if ((asked->computes_feats && strcmp(name, "feats") == 0) ||
        (asked->computes_fft_mag && strcmp(name, "fft_mag") == 0) ||
        (asked->labels && strcmp(name, "label") == 0) ||
        (asked->weights && strcmp(name, "weight") == 0))
        return NULL;
    return asked->tokens && strcmp(name, "label") == 0 ? "original_label" : name;
}

static collate_status take_roles(conversion *run, const collate_dataset *dataset, const char *path,
                                 collate_error *error) {
    const collate_summary *summary = collate_dataset_summary(dataset);
    if (summary->format_version > 0 && summary->audio_field)
        TRY(roles_add_main_audio(run, summary->audio_field, error));
    bool has_several = collate_private_writer.has_further_audio(dataset);
    const collate_field *each;
    for (size_t i = 0; summary->format_version > 1 && (each = collate_dataset_field(dataset, i));
         i++) {
        const char *name = stored_name(&run->request, each->name);
        if (name && each->is_audio && has_several)
            roles_add_audio(run, name);
        double rate = each->rate;
        if (each->is_audio && rate > 0 && run->request.sample_rate > 0)
            rate = run->request.sample_rate;
        if (name && each->has_rate)
            TRY(roles_add_rate(run, path, name, rate, error));
    }
    return COLLATE_OK;
}

collate_status dataset_read(conversion *run, const char *path, bool is_foreign,
                            collate_error *error) {
    collate_dataset *dataset;
    files_depend_on(run, is_foreign ? path : path_inside(&run->arena, path, FORMAT_INDEX_NAME));
    TRY(open_input(run, path, is_foreign, &dataset, error));
    BUFFER_PUSH(&run->datasets, void *, dataset);
    run->skipped_at_open += collate_dataset_summary(dataset)->skipped;
    TRY(take_roles(run, dataset, path, error));
    const collate_field *each;
    for (size_t i = 0; (each = collate_dataset_field(dataset, i)); i++)
        TRY(classes_adopt(run, each, !travels_as_names(run, each), error));
    for (int64_t i = 0; i < collate_dataset_summary(dataset)->records; i++) {
        add_record(run, (stored_record){dataset, path, i});
        TRY(conversion_poll(run, error));
    }
    return COLLATE_OK;
}

static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    return hdf5_recognise(bytes) ? dataset_read(run, path, true, error) : COLLATE_END;
}

const input_format hdf5_format = {.read_bytes = read_bytes};
