/* Matrices that an scp file or one of CAT's pickles points to. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/size.h"
#include "convert/formats/kaldi_matrix.h"

#define DIGITS "0123456789"

enum { WHOLE_AXIS = -1, ALLOWED_EXTRA_ROWS = 3 /* Kaldi's allowance for rounded segment times */ };

typedef struct {
    size_t path_bytes;
    bool has_offset;
    int64_t offset;
    int64_t first[2], last[2]; /* both included */
} location;

static bool take_number(const char **text, int64_t *value) {
    size_t digits = strspn(*text, DIGITS);
    *value = strtoll(*text, NULL, 10);
    *text += digits;
    return digits > 0 && digits < 19;
}

/* `text` follows the "[". An axis is "FIRST:LAST", or ":" or nothing for all of it. */
static bool parse_ranges(const char *text, location *into) {
    for (int axis = 0; axis < 2; axis++) {
        if (*text == ':')
            text++;
        else if (*text != ',' &&
                 !(take_number(&text, &into->first[axis]) && *text++ == ':' &&
                   take_number(&text, &into->last[axis]) && into->first[axis] <= into->last[axis]))
            return false;
        if (*text != ',' || axis == 1)
            break;
        text++;
    }
    return strcmp(text, "]") == 0;
}

static bool parse_location(const char *text, location *into) {
    size_t end = strlen(text);
    *into = (location){.last = {WHOLE_AXIS, WHOLE_AXIS}};
    const char *bracket = end > 0 && text[end - 1] == ']' ? strrchr(text, '[') : NULL;
    if (bracket && !parse_ranges(bracket + 1, into))
        return false;
    into->path_bytes = end = bracket ? (size_t)(bracket - text) : end;
    const char *colon = memrchr(text, ':', end), *number = colon ? colon + 1 : "";
    into->has_offset = take_number(&number, &into->offset) && number == text + end;
    if (into->has_offset)
        into->path_bytes = (size_t)(colon - text);
    else
        into->offset = 0;
    return true;
}

bool kaldi_is_location(const char *text) {
    location parsed;
    return parse_location(text, &parsed) && parsed.has_offset && parsed.path_bytes > 0;
}

/* Also takes the values out of the map, which is about to be closed. */
static collate_status copy_ranges(const location *where, job *work, collate_value *value,
                                  collate_error *error) {
    int64_t size = dtype_size(value->dtype), width = value->shape[1];
    for (int axis = 0; axis < 2; axis++) {
        int64_t length = value->shape[axis];
        if (where->last[axis] == WHOLE_AXIS)
            continue;
        if (where->first[axis] >= length ||
            where->last[axis] >= length + (axis ? 0 : ALLOWED_EXTRA_ROWS))
            return FAIL(error, COLLATE_ERROR_DATA,
                        "the range is outside the matrix's %" PRId64 " %s", length,
                        axis ? "columns" : "rows");
        value->shape[axis] = size_min(where->last[axis] + 1, length) - where->first[axis];
    }
    int64_t row_bytes = value->shape[1] * size;
    void *copy;
    TRY(arena_reserve(&work->arena, value->shape[0] * row_bytes, &copy, error));
    const char *from =
        (const char *)value->data + (where->first[0] * width + where->first[1]) * size;
    for (int64_t row = 0; row < value->shape[0]; row++)
        memcpy((char *)copy + row * row_bytes, from + row * width * size, (size_t)row_bytes);
    value->data = copy;
    return COLLATE_OK;
}

static collate_status load_from_map(const file_map *map, const location *where, job *work,
                                    collate_value *value, collate_error *error) {
    if (where->offset >= map->bytes)
        return FAIL(error, COLLATE_ERROR_DATA, "the ark is cut off: it has only %" PRId64 " bytes",
                    map->bytes);
    kaldi_matrix matrix;
    TRY(kaldi_matrix_parse((span){map->data + where->offset, map->bytes - where->offset}, &matrix,
                           error));
    TRY(kaldi_matrix_decode(&matrix, work, value, error));
    return copy_ranges(where, work, value, error);
}

static collate_status load(const void *data, job *work, collate_value *value,
                           collate_error *error) {
    listed_path listed = *(const listed_path *)data;
    location where;
    if (!parse_location(listed.text, &where))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: the range is not [FIRST:LAST] or [FIRST:LAST,FIRST:LAST]", listed.text);
    const char *path, *suffix = listed.text + where.path_bytes;
    listed.text = arena_text(&work->arena, listed.text, where.path_bytes);
    TRY(path_find(work->conversion, &work->arena, listed, &path, error));
    int fd;
    file_map map = {0};
    collate_status status = files_open(path, &fd, error);
    if (status == COLLATE_OK) {
        status = file_map_open(fd, &map, error);
        close(fd);
    }
    if (status == COLLATE_OK)
        status = load_from_map(&map, &where, work, value, error);
    file_map_close(&map);
    if (status != COLLATE_OK)
        error_prefix(error, "%s%s", path, suffix);
    return status;
}

void item_add_matrix(conversion *run, item *into, const char *text, const char *list) {
    listed_path listed = {text, list, .current_goes_first = true};
    item_add_field(run, into, "feats",
                   (field){.dtype = COLLATE_FLOAT32,
                           .ndim = 2,
                           .load = load,
                           .data = arena_copy(&run->arena, &listed, sizeof listed)});
}
