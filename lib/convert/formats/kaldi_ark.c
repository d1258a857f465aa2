/* Kaldi's arks: a key, a space and a matrix or an audio file, again and again. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "convert/container.h"
#include "convert/formats/kaldi_matrix.h"
#include "convert/input.h"
#include "convert/names.h"

enum { LONGEST_KEY = 4096 };

static int64_t skip_space(span bytes, int64_t at) {
    while (at < bytes.size && isspace((unsigned char)bytes.data[at]))
        at++;
    return at;
}

static int64_t skip_key(span bytes, int64_t start) {
    int64_t at = start;
    while (at < bytes.size && at - start < LONGEST_KEY && (unsigned char)bytes.data[at] > ' ')
        at++;
    return at;
}

static int64_t first_key(span bytes) {
    return skip_space(bytes, SPAN_STARTS_WITH(bytes, "\xef\xbb\xbf") ? 3 : 0);
}

static bool is_ark(span bytes) {
    int64_t start = first_key(bytes), end = skip_key(bytes, start), next = skip_space(bytes, end);
    if (end == start || next == end)
        return false;
    span rest = {bytes.data + next, bytes.size - next};
    if (span_has(bytes, end, " \0B", 3) || container_ark_audio(rest, &rest, NULL) != COLLATE_END)
        return true;
    /* Not a title such as "Recordings [draft]". */
    int64_t value = skip_space(bytes, next + 1);
    return span_has(bytes, next, "[", 1) && value < bytes.size &&
           (isdigit((unsigned char)bytes.data[value]) || bytes.data[value] == '-' ||
            bytes.data[value] == ']');
}

static collate_status load(const void *matrix, job *work, collate_value *value,
                           collate_error *error) {
    return kaldi_matrix_decode(matrix, work, value, error);
}

/* Gives the bytes that the value ends with. */
static collate_status add_value(conversion *run, item *into, const container *ark, span rest,
                                span *last, collate_error *error) {
    collate_status status = container_ark_audio(rest, last, error);
    if (status == COLLATE_OK) {
        audio_source source = {.path = {.text = ark->path}};
        audio_source_set_bytes(&source, ark, *last);
        item_add_audio(run, into, source);
    }
    if (status != COLLATE_END)
        return status;
    kaldi_matrix *matrix = ARENA_NEW(&run->arena, kaldi_matrix);
    TRY(kaldi_matrix_parse(rest, matrix, error));
    item_add_field(run, into, matrix->coding == KALDI_INTEGERS ? "label" : "feats",
                   (field){.dtype = matrix->dtype,
                           .ndim = (uint8_t)matrix->ndim,
                           .shape = matrix->shape,
                           .is_time_first = true,
                           .load = load,
                           .data = matrix});
    *last = matrix->payload;
    return COLLATE_OK;
}

collate_status ark_read(conversion *run, const char *path, span bytes, collate_error *error) {
    const container *ark = container_of(run, path, bytes);
    for (int64_t at = first_key(bytes); at < bytes.size; at = skip_space(bytes, at)) {
        int64_t end = skip_key(bytes, at);
        if (end == at || end == bytes.size || !isspace((unsigned char)bytes.data[end]))
            return FAIL(error, COLLATE_ERROR_DATA,
                        "byte %" PRId64 ": the ark is damaged or cut off", at);
        item *added = item_add(run, path, 0);
        added->key = arena_text(&run->arena, bytes.data + at, (size_t)(end - at));
        span last, rest = {bytes.data + end + 1, bytes.size - end - 1};
        collate_status status = add_value(run, added, ark, rest, &last, error);
        if (status != COLLATE_OK) {
            error_prefix(error, "record \"%.200s\"", added->key);
            return status;
        }
        at = last.data + last.size - bytes.data;
    }
    return COLLATE_OK;
}

/* A table's first line can look like an ark's, so by that name it is tried as a table first. */
static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    if (!is_ark(bytes) || name_is_in(name_extension(path), "csv tsv"))
        return COLLATE_END;
    return ark_read(run, path, bytes, error);
}

static collate_status read_text(conversion *run, const char *path, char *text,
                                collate_error *error) {
    span bytes = {text, (int64_t)strlen(text)};
    return is_ark(bytes) ? ark_read(run, path, bytes, error) : COLLATE_END;
}

const input_format ark_format = {.read_bytes = read_bytes, .read_text = read_text};
