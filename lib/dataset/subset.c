#include "dataset/subset.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/convert.h"

/* ---- A list of records -------------------------------------------------------------------- */

static collate_status choose_one(const collate_dataset *dataset, int64_t record, bool *chosen,
                                 collate_error *error) {
    if (record < 0 || record >= dataset->summary.records)
        return REFUSE(error, "there is no record %" PRId64 ": %s has %" PRId64, record,
                      dataset->path, dataset->summary.records);
    if (chosen[record])
        return REFUSE(error,
                      "it has record %" PRId64 " (\"%s\") twice. To repeat records, use "
                      "sample_weights.",
                      record, dataset_key(dataset, record));
    chosen[record] = true;
    return COLLATE_OK;
}

static collate_status choose_line(collate_dataset *dataset, char *line, size_t bytes, bool *chosen,
                                  collate_error *error) {
    if (strlen(line) < bytes)
        return REFUSE(error, "it holds a zero byte. Save the file as UTF-8.");
    while (bytes > 0 && (line[bytes - 1] == '\n' || line[bytes - 1] == '\r'))
        line[--bytes] = '\0';
    if (bytes == 0)
        return COLLATE_OK;
    int64_t record;
    TRY(collate_dataset_find(dataset, line, &record, error));
    if (record < 0 && (line[bytes - 1] == ' ' || line[bytes - 1] == '\t')) { /* a key can end so */
        while (bytes > 0 && (line[bytes - 1] == ' ' || line[bytes - 1] == '\t'))
            line[--bytes] = '\0';
        return choose_line(dataset, line, bytes, chosen, error);
    }
    if (record < 0)
        return REFUSE(error,
                      "%s has no record with the key \"%.300s\". Each line is one whole key.",
                      dataset->path, line);
    return choose_one(dataset, record, chosen, error);
}

static collate_status read_keys(collate_dataset *dataset, const char *path, bool *chosen,
                                collate_error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL_ERRNO(error, "cannot open the file of keys %s", path);
    collate_status status = COLLATE_OK;
    char *line = NULL;
    size_t room = 0;
    ssize_t bytes;
    for (int64_t number = 1; status == COLLATE_OK && (bytes = getline(&line, &room, file)) >= 0;
         number++) {
        size_t skipped = strncmp(line, byte_order_mark, 3) == 0 ? 3 : 0;
        status = choose_line(dataset, line + skipped, (size_t)bytes - skipped, chosen, error);
        if (status != COLLATE_OK)
            error_prefix(error, "%s, line %" PRId64, path, number);
    }
    if (status == COLLATE_OK && !feof(file))
        status = FAIL_ERRNO(error, "cannot read %s", path);
    free(line);
    fclose(file);
    return status;
}

static bool has_any(const collate_dataset *dataset, const bool *chosen) {
    return memchr(chosen, true, (size_t)dataset->summary.records) != NULL;
}

static collate_status choose_listed(collate_dataset *dataset, const settings *settings,
                                    bool *chosen, collate_error *error) {
    if (settings->subset)
        TRY(read_keys(dataset, settings->subset, chosen, error));
    for (int64_t i = 0; i < BUFFER_COUNT(settings->subset_positions, int64_t); i++)
        TRY(choose_one(dataset, BUFFER_ITEMS(settings->subset_positions, int64_t)[i], chosen,
                       error));
    return has_any(dataset, chosen) ? COLLATE_OK : REFUSE(error, "it has no record");
}

/* ---- A range of a hash -------------------------------------------------------------------- */

/* A class goes by its name, since its id can change as the dataset grows. */
static const char *spell_value(const collate_dataset *dataset, size_t field, int64_t record,
                               char digits[static 24]) {
    const collate_field *info = &dataset->fields[field];
    location value = dataset_locate(dataset, field, record);
    if (value.dtype == COLLATE_TEXT)
        return value.memory;
    int64_t number = element_as_integer(element_load(value.memory, value.dtype, 0), value.dtype);
    if ((uint64_t)number < info->class_count)
        return info->classes[number];
    if (value.dtype == COLLATE_UINT64)
        snprintf(digits, 24, "%" PRIu64, (uint64_t)number);
    else
        snprintf(digits, 24, "%" PRId64, number);
    return digits;
}

static collate_status find_split_field(const collate_dataset *dataset, const char *name, int *field,
                                       collate_error *error) {
    *field = -1;
    if (!name || strcmp(name, "record_key") == 0)
        return COLLATE_OK;
    TRY(fields_find(dataset->fields, dataset->field_count, "split_by", name, field, error));
    if (dataset->fields[*field].ndim > 0 || dtype_is_float(dataset->fields[*field].dtype))
        return REFUSE(error, "option split_by: field \"%s\" must be text or one integer", name);
    return COLLATE_OK;
}

static collate_status apply_split(const collate_dataset *dataset, const settings *settings,
                                  bool *chosen, collate_error *error) {
    const setting_item *range = settings->split.items;
    if (settings->split.count != 2 || range[0].real >= range[1].real)
        return REFUSE(error, "option split: expected a rising range, such as 0,0.95 or 0.95,1");
    int field;
    TRY(find_split_field(dataset, settings->split_by, &field, error));
    for (int64_t record = 0; record < dataset->summary.records; record++) {
        char digits[24];
        const char *text = field < 0 ? dataset_key(dataset, record)
                                     : spell_value(dataset, (size_t)field, record, digits);
        double place = (double)(checksum(text, strlen(text)) >> 11) * 0x1p-53;
        chosen[record] &= range[0].real <= place && place < range[1].real;
    }
    if (!has_any(dataset, chosen))
        return REFUSE(error,
                      "option split: no record's %s hashes to between %g and %g. Widen that.",
                      field < 0 ? "key" : settings->split_by, range[0].real, range[1].real);
    return COLLATE_OK;
}

collate_status subset_make(subset *self, collate_dataset *dataset, const settings *settings,
                           collate_error *error) {
    bool is_listed = settings->subset || settings->subset_positions.data;
    size_t stored = (size_t)dataset->summary.records;
    *self = (subset){0};
    if (settings->split_by && !settings->split.given)
        return REFUSE(error, "option split_by has no effect without the option split");
    if (!is_listed && !settings->split.given)
        return COLLATE_OK;
    self->is_chosen = malloc(stored + 1);
    self->records = calloc(stored + 1, sizeof *self->records);
    if (!self->is_chosen || !self->records)
        return FAIL_MEMORY(error);
    memset(self->is_chosen, !is_listed, stored);
    collate_status status =
        is_listed ? choose_listed(dataset, settings, self->is_chosen, error) : COLLATE_OK;
    if (status != COLLATE_OK) {
        error_prefix(error, "option subset");
        return status;
    }
    if (settings->split.given)
        TRY(apply_split(dataset, settings, self->is_chosen, error));
    for (uint32_t record = 0; record < stored; record++)
        if (self->is_chosen[record])
            self->records[self->count++] = record;
    return COLLATE_OK;
}

void subset_free(subset *self) {
    free(self->is_chosen);
    free(self->records);
    *self = (subset){0};
}
