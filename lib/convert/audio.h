/* Loading the samples of an audio_source. */
#pragma once

#include "convert/audio_source.h"

bool audio_has_signature(span bytes);
/* A field_load_fn for an audio_source. It gives [N, channels]. */
collate_status audio_load(const void *source, job *job, collate_value *value, collate_error *error);
