/* What is stored for a value of audio under the codecs flac, keep and link. */
#pragma once

#include "writer/origin.h"

/* Where the stored audio is not quite what was asked for. All are counts. */
typedef struct {
    int64_t rounded;  /* values that FLAC does not hold exactly */
    int64_t clipped;  /* samples of those */
    int64_t fallback; /* values that could not be kept or linked */
} coding_tally;

/* All zeros is an empty one, and its buffers can be used again. */
typedef struct {
    value_form form;
    int64_t start;
    seek_mark mark;
    buffer bytes, seek_points; /* unless it is linked: */
    char *path;                /* absolute */
    int64_t file_size, offset, size;
    buffer checksums; /* empty for a stretch of a linked file, which shares them with others */
    coding_tally tally;
} coded_value;

/* `origin` may be NULL. `codec` is CODEC_*. Any thread may call it. */
collate_status coding_run(int64_t codec, const collate_value *audio, int rate,
                          const clip_origin *origin, coded_value *coded, collate_error *error);
/* Appends the checksums of a linked value's file. */
collate_status coding_hash_file(const coded_value *coded, buffer *checksums, collate_error *error);
void coded_value_free(coded_value *coded);

/* Appends a checksum for each block. */
collate_status coding_hash(const char *bytes, int64_t count, buffer *checksums,
                           collate_error *error);

void coding_tally_add(coding_tally *sum, const coding_tally *more);
void coding_tally_log(const coding_tally *tally, int64_t codec);
