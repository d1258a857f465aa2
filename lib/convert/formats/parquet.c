/* Parquet, as Hugging Face ships it. The rows are listed without their audio, and each worker then
 * asks for the file or the large array that it needs. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "convert/audio.h"
#include "convert/classes.h"
#include "convert/formats/clips.h"
#include "convert/formats/manifest.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/roles.h"
#include "convert/row_reader.h"

enum { MOST_KEPT_BYTES = 256 }; /* of an array; a larger one is read again */

static _Thread_local const row_reader *lent;

const row_reader *parquet_lend_reader(const row_reader *reader) {
    const row_reader *before = lent;
    lent = reader;
    return before;
}

typedef struct {
    const row_reader *reader;
    const char *path;
    const char *name, *field; /* in the file, and in the dataset */
    const char *kind;
    collate_field classes;
    int rate;
} parquet_column;

typedef struct {
    conversion *conversion;
    const char *path;
    parquet_column *columns;
    size_t count;
    const parquet_column *main_audio, *paths; /* either or both may be NULL */
} parquet_file;

static bool is_kind(const parquet_column *from, const char *kind) {
    return strcmp(from->kind, kind) == 0;
}

static int64_t bytes_of(const collate_value *value) {
    if (value->dtype == COLLATE_TEXT)
        return (int64_t)strlen(value->data) + 1;
    return size_product(value->shape, value->ndim) * dtype_size(value->dtype);
}

/* ---- Loading ---- */

/* The value is a copy, in the arena. */
static collate_status fetch(const parquet_column *from, int64_t row, arena *memory,
                            collate_value *value, collate_error *error) {
    collate_record *record;
    collate_status status =
        from->reader->read(from->reader->context, from->path, row, from->name, &record, error);
    if (status == COLLATE_END)
        return FAIL(error, COLLATE_ERROR_DATA, "the file has changed since it was listed");
    TRY(status);
    void *copy = NULL;
    status = record->value_count > 0
                 ? arena_reserve(memory, bytes_of(record->values), &copy, error)
                 : FAIL(error, COLLATE_ERROR_DATA, "its \"%s\" is null", from->name);
    if (copy) {
        *value = *record->values;
        value->name = from->field;
        value->data = memcpy(copy, value->data, (size_t)bytes_of(value));
    }
    from->reader->release(record);
    return status;
}

static collate_status load_array(const void *data, job *work, collate_value *value,
                                 collate_error *error) {
    collate_value found = *value;
    TRY(fetch(data, work->item->number - 1, &work->arena, &found, error));
    found.name = value->name;
    *value = found;
    return COLLATE_OK;
}

static collate_status load_audio(const void *data, job *work, collate_value *value,
                                 collate_error *error) {
    const parquet_column *from = data;
    collate_value file = {0};
    TRY(fetch(from, work->item->number - 1, &work->arena, &file, error));
    audio_source *source = ARENA_NEW(&work->arena, audio_source);
    if (file.dtype == COLLATE_TEXT)
        source->path = (listed_path){.text = file.data, .list = from->path};
    else
        source->bytes = (span){file.data, file.shape[0]};
    return audio_load(source, work, value, error);
}

/* ---- The columns ---- */

static const char *keep(conversion *run, const char *text) {
    return text ? arena_text(&run->arena, text, strlen(text)) : "";
}

static parquet_column parse_column(const parquet_file *self, const char *name, json_t *about) {
    conversion *run = self->conversion;
    json_t *names = json_object_get(about, "classes");
    size_t count = json_array_size(names);
    const char **classes = arena_zeros(&run->arena, (count + 1) * sizeof *classes);
    for (size_t i = 0; i < count; i++)
        classes[i] = keep(run, json_string_value(json_array_get(names, i)));
    const char *own = field_name(run, &(item){0}, NULL, name);
    return (parquet_column){lent,
                            self->path,
                            keep(run, name),
                            own,
                            keep(run, json_string_value(json_object_get(about, "kind"))),
                            {.name = own, .classes = classes, .class_count = count},
                            rate_from_number(json_number_value(json_object_get(about, "rate")))};
}

static collate_status read_columns(parquet_file *self, collate_error *error) {
    collate_record *record;
    TRY(lent->read(lent->context, self->path, ROW_OF_COLUMNS, NULL, &record, error));
    json_t *columns = json_loads(record->values->data, 0, NULL), *about;
    lent->release(record);
    if (!columns || json_object_size(columns) > MOST_FIELDS) {
        json_decref(columns);
        return FAIL(error, COLLATE_ERROR_DATA, "its schema is damaged, or has more than %d columns",
                    MOST_FIELDS);
    }
    self->columns = arena_zeros(&self->conversion->arena,
                                (json_object_size(columns) + 1) * sizeof *self->columns);
    const char *name;
    json_object_foreach (columns, name, about)
        self->columns[self->count++] = parse_column(self, name, about);
    json_decref(columns);
    return COLLATE_OK;
}

static bool is_chosen(const conversion *run, const char *name) {
    return run->request.audio_field && strcmp(name, run->request.audio_field) == 0;
}

static bool holds_audio(const conversion *run, const parquet_column *from) {
    if (is_chosen(run, from->field) || roles_name_audio(run, from->field) ||
        name_is_in(from->field, CLIP_NAMES " " AUDIO_EXTENSIONS))
        return true;
    arena scratch = {0};
    collate_value first = {0};
    collate_error ignored; /* an empty file has no first row */
    bool found =
        fetch(from, 0, &scratch, &first, &ignored) == COLLATE_OK &&
        (first.dtype == COLLATE_TEXT ? name_is_audio_file(first.data)
                                     : audio_has_signature((span){first.data, first.shape[0]}));
    arena_free(&scratch);
    return found;
}

/* Hugging Face resamples to the rate in the schema as it decodes. */
static collate_status take_rate(conversion *run, int rate, collate_error *error) {
    request *asked = &run->request;
    if (rate == 0 || rate == asked->sample_rate || (asked->sample_rate && !asked->rate_is_stated))
        return COLLATE_OK;
    if (asked->sample_rate)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "its schema has audio at %d Hz, and other audio is at %d Hz. Give "
                    "--sample-rate to resample",
                    rate, asked->sample_rate);
    asked->sample_rate = rate;
    asked->rate_is_stated = true;
    note(run, "the schema has the audio at %d Hz, so any at another rate is resampled", rate);
    return COLLATE_OK;
}

static collate_status settle_audio(parquet_file *self, collate_error *error) {
    conversion *run = self->conversion;
    parquet_column *end = self->columns + self->count, *main = NULL;
    int count = 0;
    for (parquet_column *each = self->columns; each < end; each++) {
        if (is_kind(each, "bytes"))
            each->kind = holds_audio(run, each) ? "audio" : "bytes that are no audio file";
        if (!is_kind(each, "audio"))
            continue;
        TRY(take_rate(run, each->rate, error));
        count++;
        if (!main || is_chosen(run, each->field) ||
            (!run->request.audio_field &&
             audio_preference(each->field) > audio_preference(main->field)))
            main = each;
    }
    self->main_audio = main;
    if (count == 1 && !roles_name_audio(run, main->field))
        main->field = run->request.audio_field ? run->request.audio_field : "audio";
    if (count < 2)
        return COLLATE_OK;
    for (const parquet_column *each = self->columns; each < end; each++)
        if (is_kind(each, "audio"))
            roles_add_audio(run, each->field);
    note(run, "of the columns of audio, \"%s\" is the main one. --audio-field=NAME chooses another",
         main->field);
    return roles_add_main_audio(run, main->field, error);
}

static bool keeps_ids(const conversion *run, const parquet_column *from) {
    return is_kind(from, "array") && !classes_are_several(run, from->field);
}

/* ---- A row ---- */

/* Values come in the order of the columns, so `next` need only move on. */
static const collate_value *take_value(const collate_record *record, size_t *next,
                                       const parquet_column *from) {
    bool has_it = *next < record->value_count && !strcmp(record->values[*next].name, from->name);
    return has_it ? &record->values[(*next)++] : NULL;
}

/* A file with no audio or arrays in it may be a manifest. */
static const parquet_column *find_paths(const parquet_file *self, const collate_record *record) {
    const parquet_column *found = NULL;
    size_t next = 0;
    for (const parquet_column *each = self->columns; each < self->columns + self->count; each++) {
        const collate_value *value = take_value(record, &next, each);
        if (is_kind(each, "audio") ||
            (is_kind(each, "array") && name_is_in(each->field, CLIP_NAMES " feats")))
            return NULL;
        if (value && is_kind(each, "value") && value->dtype == COLLATE_TEXT &&
            name_is_audio_file(value->data) && (!found || name_is_in(each->field, PATH_NAMES)))
            found = found && name_is_in(found->field, PATH_NAMES) ? found : each;
    }
    return found;
}

static void add_words(conversion *run, item *into, const char *name, const char *list) {
    if (classes_are_several(run, name)) {
        item_add_text(run, into, name, keep(run, list));
        return;
    }
    char *text = arena_format(&run->arena, "%s", *list ? list + 1 : list);
    bool is_joined = strchr(text, *LABEL_NAME_MARK);
    for (char *mark = text; (mark = strchr(mark, *LABEL_NAME_MARK));)
        *mark = ' ';
    classes_add_joined(run, into, name, text, is_joined);
}

static void add_value(conversion *run, item *into, const parquet_column *from,
                      const collate_value *value) {
    const char *name = from->field;
    if (is_kind(from, "audio")) {
        item_add_field(run, into, name,
                       (field){.dtype = COLLATE_FLOAT32,
                               .ndim = 1,
                               .is_audio = true,
                               .load = load_audio,
                               .data = from});
    } else if (is_kind(from, "words")) {
        add_words(run, into, name, value->data);
    } else if (is_kind(from, "array") && value->dtype == COLLATE_TEXT) {
        item_leave_out(run, into, name, value->data);
    } else if (value->dtype == COLLATE_TEXT) {
        item_add_text(run, into, name, keep(run, value->data));
    } else if (from->classes.class_count > 0 && !keeps_ids(run, from)) {
        item_add_text(run, into, name, classes_name_ids(run, into, &from->classes, value));
    } else {
        field made = field_of_array(run, value->dtype, value->ndim, value->shape, from);
        if (bytes_of(value) > MOST_KEPT_BYTES)
            made.load = load_array;
        else
            made.data = arena_copy(&run->arena, value->data, (size_t)bytes_of(value));
        item_add_field(run, into, name, made);
    }
}

static const char *as_key(conversion *run, const collate_value *value) {
    if (value->dtype == COLLATE_TEXT)
        return keep(run, value->data);
    uint64_t bits = element_load(value->data, value->dtype, 0);
    return value->dtype == COLLATE_UINT64
               ? arena_format(&run->arena, "%" PRIu64, bits)
               : arena_format(&run->arena, "%" PRId64, element_as_integer(bits, value->dtype));
}

static const collate_value *find_key(const collate_record *record) {
    const collate_value *best = NULL;
    for (size_t i = 0; i < record->value_count; i++) {
        const collate_value *each = &record->values[i];
        int rank = name_rank(each->name, KEY_NAMES);
        if (rank >= 0 && each->ndim == 0 && !dtype_is_float(each->dtype) &&
            (!best || rank < name_rank(best->name, KEY_NAMES)))
            best = each;
    }
    return best;
}

/* Ids can repeat, as FLEURS's name the sentence and not the recording. */
static void name_row(conversion *run, item *row, const char *file) {
    const char *id = row->key;
    if (!id && *file)
        item_name_after_file(run, row, keep(run, file), &(audio_source){0});
    if (!row->key)
        return;
    row->longer_keys[1] =
        arena_format(&run->arena, "%s/%s#%" PRId64, row->key, row->file, row->number - 1);
    if (id)
        row->longer_keys[0] = *file ? arena_format(&run->arena, "%s/%s", id, name_of_file(file))
                                    : row->longer_keys[1];
}

static void add_row(const parquet_file *self, int64_t position, const collate_record *record) {
    conversion *run = self->conversion;
    item *row = item_add(run, self->path, 0);
    row->number = position + 1;
    row->from_manifest = true;
    const collate_value *key = find_key(record);
    row->key = key ? as_key(run, key) : NULL;
    if (self->paths)
        item_add_audio(
            run, row,
            (audio_source){.path = {.text = "", .list = self->path}, .column = self->paths->field});
    const char *file = "";
    size_t next = 0;
    for (const parquet_column *each = self->columns; each < self->columns + self->count; each++) {
        const collate_value *value = take_value(record, &next, each);
        if (value && each == self->main_audio)
            file = value->data;
        if (!value && (each == self->paths || is_kind(each, "audio")))
            item_reject(run, row, "its \"%s\" is null", each->name);
        else if (each == self->paths)
            audio_source_of(row->fields)->path.text = keep(run, value->data);
        else if (!name_is_in(each->kind, "value words array audio"))
            item_leave_out(run, row, each->field, each->kind);
        else if (!value)
            item_add_absent(run, row, each->field);
        else if (value != key)
            add_value(run, row, each, value);
    }
    if (!self->paths)
        name_row(run, row, file);
}

static collate_status read_rows(parquet_file *self, collate_error *error) {
    for (int64_t position = 0;; position++) {
        collate_record *record;
        collate_status status =
            lent->read(lent->context, self->path, position, NULL, &record, error);
        if (status != COLLATE_OK)
            return status == COLLATE_END ? COLLATE_OK : status;
        if (position == 0)
            self->paths = find_paths(self, record);
        add_row(self, position, record);
        lent->release(record);
        TRY(conversion_poll(self->conversion, error));
    }
}

static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    if (!SPAN_STARTS_WITH(bytes, "PAR1"))
        return COLLATE_END;
    if (!lent)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is Parquet, which is read through pyarrow. Install the Python package "
                    "with its extra \"parquet\", and give the Parquet files to its own "
                    "collate-convert, or to libcollate.convert");
    parquet_file self = {.conversion = run, .path = path};
    TRY(read_columns(&self, error));
    TRY(settle_audio(&self, error));
    for (const parquet_column *each = self.columns; each < self.columns + self.count; each++)
        TRY(classes_adopt(run, &each->classes, keeps_ids(run, each), error));
    int64_t first = items_count(run);
    TRY(read_rows(&self, error));
    return self.paths ? manifest_settle(run, path, first, error) : COLLATE_OK;
}

const input_format parquet_format = {.read_bytes = read_bytes};

/* ---- Splits ---- */

/* "train" of data/train-00000-of-00002.parquet, or "train.100" of train.100/0000.parquet. */
static const char *split_of(conversion *run, const char *relative) {
    for (const char *part = relative; part; part = strchr(part, '/'), part += part != NULL) {
        size_t length = strcspn(part, "/");
        if (!name_is_split(part, length))
            continue;
        const char *number = strstr(part, "-0");
        if (!part[length])
            length = (size_t)((number ? number : strrchr(part, '.')) - part);
        return arena_text(&run->arena, part, length);
    }
    return "";
}

void parquet_name_splits(conversion *run, item_range rows, size_t prefix) {
    const char **splits = NULL, *file = NULL, *split = "";
    bool differ = false;
    for (int64_t i = 0; i < rows.count; i++) {
        if (rows.at[i]->file != file) {
            file = rows.at[i]->file;
            if (!name_has_extension(file, "parquet"))
                return;
            split = split_of(run, file + prefix);
        }
        splits = splits ? splits : arena_zeros(&run->arena, (size_t)rows.count * sizeof *splits);
        splits[i] = split;
        differ |= strcmp(split, splits[0]) != 0;
    }
    if (differ)
        note(run, "all splits go into this dataset, with their names in \"split\". For one alone, "
                  "give its files as the inputs");
    for (int64_t i = 0; differ && i < rows.count; i++)
        if (!item_find(rows.at[i], "split"))
            item_add_text(run, rows.at[i], "split", splits[i]);
}
