#include "convert/formats/kaldi_matrix.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"

enum { QUARTILE_BYTES = 8 };

static collate_status take(span *bytes, void *into, int64_t size, collate_error *error) {
    if (size > bytes->size)
        return FAIL(error, COLLATE_ERROR_DATA, "the ark is cut off");
    if (into)
        memcpy(into, bytes->data, (size_t)size);
    bytes->data += size;
    bytes->size -= size;
    return COLLATE_OK;
}

static collate_status take_size(span *bytes, bool has_marker, int64_t *size, collate_error *error) {
    char marker = sizeof(int32_t);
    int32_t value;
    TRY(take(bytes, &marker, has_marker, error));
    TRY(take(bytes, &value, sizeof value, error));
    if (marker != sizeof(int32_t) || value < 0)
        return FAIL(error, COLLATE_ERROR_DATA, "the matrix has a damaged header");
    *size = value;
    return COLLATE_OK;
}

static collate_status parse_binary(span bytes, kaldi_matrix *matrix, collate_error *error) {
    static const struct {
        const char *token;
        kaldi_coding coding;
        collate_dtype dtype;
        int ndim, element_bytes;
    } kinds[] = {{"FM ", KALDI_PLAIN, COLLATE_FLOAT32, 2, 4},
                 {"DM ", KALDI_PLAIN, COLLATE_FLOAT64, 2, 8},
                 {"FV ", KALDI_PLAIN, COLLATE_FLOAT32, 1, 4},
                 {"DV ", KALDI_PLAIN, COLLATE_FLOAT64, 1, 8},
                 {"CM ", KALDI_BY_COLUMN, COLLATE_FLOAT32, 2, 1},
                 {"CM2 ", KALDI_TWO_BYTES, COLLATE_FLOAT32, 2, 2},
                 {"CM3 ", KALDI_ONE_BYTE, COLLATE_FLOAT32, 2, 1},
                 {"\4", KALDI_INTEGERS, COLLATE_INT32, 1, 5}};
    size_t k = 0;
    while (k < COUNT_OF(kinds) &&
           !span_has(bytes, 0, kinds[k].token, (int64_t)strlen(kinds[k].token)))
        k++;
    if (k == COUNT_OF(kinds))
        return FAIL(error, COLLATE_ERROR_DATA, "%s",
                    bytes.size < 4 ? "the ark is cut off"
                                   : "the object is not a matrix or a vector");
    *matrix = (kaldi_matrix){kinds[k].coding, kinds[k].dtype, kinds[k].ndim, .shape = {0, 1}};
    TRY(take(&bytes, NULL, (int64_t)strlen(kinds[k].token), error));
    if (*kinds[k].token == 'C') {
        TRY(take(&bytes, &matrix->minimum, sizeof(float), error));
        TRY(take(&bytes, &matrix->range, sizeof(float), error));
    }
    for (int axis = 0; axis < matrix->ndim; axis++)
        TRY(take_size(&bytes, matrix->coding == KALDI_PLAIN, &matrix->shape[axis], error));
    if (matrix->shape[1] == 0)
        matrix->shape[0] = 0;
    int64_t size = size_mul(size_product(matrix->shape, 2), kinds[k].element_bytes);
    if (matrix->coding == KALDI_BY_COLUMN)
        size = size_add(size, matrix->shape[1] * QUARTILE_BYTES);
    matrix->payload = (span){bytes.data, size};
    return take(&bytes, NULL, size, error);
}

static bool is_separator(char byte) {
    return isspace((unsigned char)byte) || byte == ']';
}

/* A matrix has a line for each row, after the one with "[". A vector is all on that line. */
static collate_status parse_text(span bytes, kaldi_matrix *matrix, collate_error *error) {
    const char *end = memchr(bytes.data, ']', (size_t)bytes.size);
    if (!end)
        return FAIL(error, COLLATE_ERROR_DATA, "the ark is cut off: a matrix has no \"]\"");
    *matrix = (kaldi_matrix){KALDI_TEXT, COLLATE_FLOAT32, 1,
                             .payload = {bytes.data, end + 1 - bytes.data}};
    int64_t rows = 0, columns = 0, in_row = 0;
    for (const char *at = bytes.data; at <= end; at++) {
        in_row += !is_separator(*at) && is_separator(at[1]);
        if (*at != '\n' && *at != '\r' && at != end)
            continue;
        if (in_row > 0 && rows > 0 && in_row != columns)
            return FAIL(error, COLLATE_ERROR_DATA, "the rows of the matrix differ in length");
        rows += in_row > 0;
        columns = in_row > 0 ? in_row : columns;
        matrix->ndim = at == end ? matrix->ndim : 2;
        in_row = 0;
    }
    matrix->shape[0] = matrix->ndim == 2 ? rows : columns;
    matrix->shape[1] = matrix->ndim == 2 ? columns : 1;
    return COLLATE_OK;
}

collate_status kaldi_matrix_parse(span bytes, kaldi_matrix *matrix, collate_error *error) {
    if (SPAN_STARTS_WITH(bytes, "\0B"))
        return parse_binary((span){bytes.data + 2, bytes.size - 2}, matrix, error);
    int64_t at = 0;
    while (at < bytes.size && isspace((unsigned char)bytes.data[at]))
        at++;
    if (span_has(bytes, at, "[", 1))
        return parse_text((span){bytes.data + at + 1, bytes.size - at - 1}, matrix, error);
    return FAIL(error, COLLATE_ERROR_DATA, "%s",
                bytes.size - at < 2 ? "the ark is cut off" : "no Kaldi matrix starts there");
}

static float level(const kaldi_matrix *matrix, const char *code) {
    uint16_t value;
    memcpy(&value, code, sizeof value);
    return matrix->minimum + matrix->range * (1.0f / 65535) * (float)value;
}

/* A column's byte places its value between four percentiles, in steps of 64, 128 and 63. */
static void decode_columns(const kaldi_matrix *matrix, float *into) {
    static const int starts[] = {0, 64, 192};
    static const float steps[] = {1.0f / 64, 1.0f / 128, 1.0f / 63};
    int64_t rows = matrix->shape[0], columns = matrix->shape[1];
    const uint8_t *codes = (const uint8_t *)matrix->payload.data + columns * QUARTILE_BYTES;
    for (int64_t c = 0; c < columns; c++) {
        float marks[4];
        for (int i = 0; i < 4; i++)
            marks[i] = level(matrix, matrix->payload.data + c * QUARTILE_BYTES + 2 * i);
        for (int64_t r = 0; r < rows; r++) {
            int code = *codes++, part = (code > starts[1]) + (code > starts[2]);
            into[r * columns + c] = marks[part] + (marks[part + 1] - marks[part]) *
                                                      (float)(code - starts[part]) * steps[part];
        }
    }
}

static collate_status decode_text(const kaldi_matrix *matrix, int64_t count, float *into,
                                  collate_error *error) {
    const char *at = matrix->payload.data;
    for (int64_t i = 0; i < count; i++) {
        char word[64], *end, *comma;
        size_t size = 0;
        while (is_separator(*at))
            at++;
        while (!is_separator(*at) && size < sizeof word - 1)
            word[size++] = *at++;
        word[size] = '\0';
        if ((comma = strchr(word, ',')) && comma[1])
            *comma = '.';
        into[i] = strtof(word, &end);
        if (end != word + size || !is_separator(*at))
            return FAIL(error, COLLATE_ERROR_DATA, "\"%s\" in the matrix is not a number", word);
    }
    return COLLATE_OK;
}

static collate_status decode_integers(const char *from, int64_t count, int32_t *into,
                                      collate_error *error) {
    for (int64_t i = 0; i < count; i++, from += 1 + sizeof *into) {
        if (*from != sizeof *into)
            return FAIL(error, COLLATE_ERROR_DATA, "the object is not a vector of integers");
        memcpy(&into[i], from + 1, sizeof *into);
    }
    return COLLATE_OK;
}

collate_status kaldi_matrix_decode(const kaldi_matrix *matrix, job *work, collate_value *value,
                                   collate_error *error) {
    const char *from = matrix->payload.data;
    *value = (collate_value){value->name,
                             matrix->dtype,
                             matrix->ndim,
                             {matrix->shape[0], matrix->shape[1]},
                             .data = from};
    if (matrix->coding == KALDI_PLAIN)
        return COLLATE_OK;
    int64_t count = size_product(matrix->shape, 2);
    void *memory;
    TRY(arena_reserve(&work->arena, size_mul(count, dtype_size(matrix->dtype)), &memory, error));
    value->data = memory;
    float *into = memory;
    if (matrix->coding == KALDI_TEXT)
        return decode_text(matrix, count, into, error);
    if (matrix->coding == KALDI_INTEGERS)
        return decode_integers(from, count, memory, error);
    if (matrix->coding == KALDI_BY_COLUMN)
        decode_columns(matrix, into);
    for (int64_t i = 0; matrix->coding == KALDI_TWO_BYTES && i < count; i++)
        into[i] = level(matrix, from + 2 * i);
    for (int64_t i = 0; matrix->coding == KALDI_ONE_BYTE && i < count; i++)
        into[i] = matrix->minimum + matrix->range * (1.0f / 255) * (float)(uint8_t)from[i];
    return COLLATE_OK;
}
