/* What the names and shapes of people's records mean. The converter, the HDF5 reader, the writer
 * and Python all ask here, so that a record is the same whichever way it comes in.
 *
 * A list of names has a space between them. Case does not count. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KEY_NAMES "record_key key __key__ id utt_id uttid utterance_id utt"
/* A column of keys is no field, so more names here would take fields from files read in place. */
#define KEY_COLUMN_NAMES "record_key key keys id ids utt_id utt_ids uttid"
#define AUDIO_NAMES "audio audio.array array"
#define CLIP_NAMES AUDIO_NAMES " waveform wave wav samples signal speech"
#define RATE_NAMES "sample_rate sampling_rate"

enum { MOST_CHANNELS = 8 };   /* anything wider is taken for features */
enum { WIDEST_FRAME = 2048 }; /* anything wider is taken for samples */
enum { NO_AXIS = -1 };

/* The position of `name` in the list, or -1. */
int name_rank(const char *name, const char *list);

static inline bool name_is_in(const char *name, const char *list) {
    return name_rank(name, list) >= 0;
}

/* How much a name stands for the audio field; 0 if it does not. */
int audio_preference(const char *name);
/* Whether it is one of AUDIO_NAMES to the letter, and not only in another case. */
bool name_is_exactly_audio(const char *name);

bool name_is_rate(const char *name);
enum { NO_RATE, RATE_ELSEWHERE };
/* How near a field that states a rate is to the audio field; the nearest counts. Above
 * RATE_ELSEWHERE it is at the top, or in a group that holds the audio. */
int rate_nearness(const char *name, const char *audio);
/* A stated sample rate in Hz, or 0 if the number cannot be one. */
int rate_from_number(double number);

/* Whether an array of one element is just that number, as CAT stores its weights. */
bool name_is_boxed_number(const char *name);

/* Time is the first axis that changed most often from one record to the next. */
int axis_that_varies(const int64_t *changes, int ndim, bool *is_tied);
/* The time axis of audio with two axes, given the one that varies, if any. */
int audio_time_axis(const int64_t shape[2], int varying);
