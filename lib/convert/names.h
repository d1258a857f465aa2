/* What people call their files, and the fields that only the converter knows of. */
#pragma once

#include <stddef.h>

#include "base/input_rules.h"

#define PATH_NAMES                                                                                 \
    "audio_filepath audio_path audio_file wav_filename wav_path wav_file file_name filename "      \
    "file_path filepath path file audio wav"
/* Columns that name a file without its folder and extension. */
#define FILE_ID_NAMES "fname recording_id audio_id wav_id file_id clip_id"
#define METADATA_NAMES "metadata.csv metadata.jsonl"
#define LABEL_NAMES "label labels class category target"
#define TRANSCRIPT_NAMES "text transcript transcription sentence txt"
#define AUDIO_EXTENSIONS "wav wave flac mp3 ogg oga opus sph aif aiff aifc au snd caf w64 rf64"
/* Rarer audio, and video. The ffmpeg program decodes most of them. */
#define FOREIGN_AUDIO_EXTENSIONS                                                                   \
    "m4a m4b aac wma webm weba mka amr 3gp ac3 ape wv wv1 wv2 shn spx mp2 gsm " VIDEO_EXTENSIONS
#define VIDEO_EXTENSIONS "mp4 m4v mov mkv avi flv wmv mpg mpeg"

/* The part of a path after its last slash or backslash. */
const char *name_of_file(const char *path);
/* The part of a file's name after its last dot, or "". */
const char *name_extension(const char *path);
/* Also true of a video, which gives way to audio that comes with it. */
bool name_is_audio_file(const char *path);
bool name_is_video_file(const char *path);
bool name_is_only_audio(const char *path);
/* The bytes of a path before the dot of its extension, or all of them. */
size_t name_stem_length(const char *path);
/* Whether one of the extensions ends the path, perhaps before ".gz". */
bool name_has_extension(const char *path, const char *extensions);
bool name_is_tar_file(const char *path);
