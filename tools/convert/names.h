/* What people call their fields and files. A list is words with a space between them. */
#pragma once

#include <stdbool.h>

#define KEY_NAMES "key __key__ id utt_id uttid utterance_id utt"
#define PATH_NAMES                                                                                 \
    "audio_filepath audio_path audio_file wav_filename wav_path wav_file file_name filename "      \
    "file_path filepath path file audio wav"
#define AUDIO_NAMES "audio audio.array array"
#define LABEL_NAMES "label labels class category target"
#define TRANSCRIPT_NAMES "text transcript transcription sentence txt"
#define RATE_NAMES "sample_rate sampling_rate"
#define AUDIO_EXTENSIONS "wav wave flac mp3 ogg oga opus sph aif aiff aifc au snd caf w64 rf64"
/* Audio that libsndfile cannot decode. It counts as audio, so that it is not passed over. */
#define FOREIGN_AUDIO_EXTENSIONS "m4a aac wma webm amr"

/* The position of `name` in the list, or -1. Case does not count. */
int name_rank(const char *name, const char *list);

static inline bool name_is_in(const char *name, const char *list) {
    return name_rank(name, list) >= 0;
}

/* The part of a path after its last slash or backslash. */
const char *name_of_file(const char *path);
/* The part of a file's name after its last dot, or "". */
const char *name_extension(const char *path);
bool name_is_audio_file(const char *path);
