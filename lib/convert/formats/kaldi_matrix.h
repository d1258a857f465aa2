/* Kaldi's matrices and vectors: binary, compressed and text. */
#pragma once

#include "convert/files.h"
#include "convert/item.h"

typedef enum {
    KALDI_PLAIN,
    KALDI_INTEGERS,  /* each with its size before it */
    KALDI_BY_COLUMN, /* CM */
    KALDI_TWO_BYTES, /* CM2 */
    KALDI_ONE_BYTE,  /* CM3 */
    KALDI_TEXT
} kaldi_coding;

typedef struct {
    kaldi_coding coding;
    collate_dtype dtype;
    int ndim;
    int64_t shape[2];
    float minimum, range; /* of a compressed one */
    span payload;
} kaldi_matrix;

/* Reads the header of the object that `bytes` starts with. The next one follows its payload,
 * which is checked to lie within `bytes`. */
collate_status kaldi_matrix_parse(span bytes, kaldi_matrix *matrix, collate_error *error);
/* The values may point into the payload. */
collate_status kaldi_matrix_decode(const kaldi_matrix *matrix, job *job, collate_value *value,
                                   collate_error *error);

/* Whether the text has the form "FILE:OFFSET", perhaps with a range after it. */
bool kaldi_is_location(const char *text);
/* Adds the field `feats`, from "FILE[:OFFSET][[ROWS[,COLUMNS]]]" as the file `list` gives it. */
void item_add_matrix(conversion *conversion, item *item, const char *location, const char *list);
