/* From a value's stored bytes to its elements. Byte ranges count from the value's start. */
#pragma once

#include "base/buffer.h"
#include "codec/decoder.h"

typedef struct {
    int64_t low, high;
} byte_range;

enum { CHANNELS_ALL = -1, CHANNELS_MEAN = -2 };

/* What a run of values has in common. */
typedef struct {
    const struct codec *codec;
    collate_dtype dtype; /* once decoded */
    int sample_rate;     /* 0 for the field's */
    int channel;         /* of a file's: the one to take, or CHANNELS_* */
    bool is_marked;      /* its values have a seek_mark */
} value_form;

/* Where the first FLAC frame from the start of a checksum's block on begins. */
typedef struct {
    uint32_t frame, offset; /* from the start of the block */
} seek_point;

/* Some rows of a value. */
typedef struct {
    const value_form *form;
    int64_t stored_bytes;
    int64_t start;                 /* of the value: a byte in raw values, a sample in files */
    const seek_point *seek_points; /* of FLAC */
    const seek_mark *mark;         /* in a file, from which `start` can be reached; or NULL */
    int64_t width, first_row, rows;
    int64_t length; /* all the value's rows */
} coded_rows;

/* Frames that follow each other, as they are stored. */
typedef struct {
    const char *bytes;
    const int64_t *starts; /* [count + 1], from 0 to their size */
    int64_t count;
} frame_list;

/* What a thread keeps from one value to the next. All zeros is none. */
typedef struct {
    void *data;
    void (*free)(void *data);
} codec_state;

/* Any thread may call these. */
typedef struct codec {
    const char *name;
    /* The stored bytes that the rows come from. It is empty where only decoding can tell. */
    byte_range (*find)(const coded_rows *wanted);
    /* `stored` gives verified bytes. NULL where they are the elements themselves. */
    collate_status (*decode)(const coded_rows *wanted, const byte_source *stored, char *into,
                             codec_state *state, collate_error *error);
    /* Only for FLAC: the frames that hold the rows. `stored` is the verified range that `find`
     * gave, and `room` is for the starts. */
    collate_status (*find_frames)(const coded_rows *wanted, const char *stored, buffer *room,
                                  frame_list *frames, collate_error *error);
} codec;

extern const codec raw_codec;

/* Interleaved integers of 16 or 24 bits. */
typedef struct {
    const int32_t *samples;
    int64_t rows;
    int channels, bits, rate;
} flac_input;

enum { FLAC_MOST_CHANNELS = 8, FLAC_MOST_RATE = 655350, FLAC_FRAME_ROWS = 4096 };

#define FLAC_DAMAGE "its FLAC frames are damaged or cut off"

/* The codecs that need other libraries are in a plug-in. */
typedef struct {
    const codec *flac, *file;
    /* Fills two empty buffers: a whole FLAC file, and a seek_point for each of its blocks. */
    collate_status (*encode_flac)(const flac_input *input, buffer *file, buffer *seek_points,
                                  collate_error *error);
} codec_plugin;

collate_status codec_plugin_load(const codec_plugin **plugin, collate_error *error);
/* COLLATE_END if there is none of that name. */
collate_status codec_find(const char *name, const codec **codec, collate_error *error);
