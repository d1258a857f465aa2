/* Small, awkward datasets for transforms. Each has empty, one-sample and silent records, and its
 * records differ in their stored type.
 *
 *   speech:    @mono and @stereo at 16 kHz, @cd at 44.1, @studio at 48 and @phone at 8
 *   noise:     @noise at 16 kHz, and @wide_noise in stereo at 44.1
 *   responses: @rooms at 16 kHz, and @wide_rooms in stereo at 48
 *
 * Speech has the audio fields `audio` and `clean`; `feats` [T, 5] and float64 `pitch` at 100 rows a
 * second; uint8 `phones` at 50; and, not along time, `speaker`, a list of `tags` and 3 `scores`. */
#pragma once

#include "harness/harness.h"

enum { CORPUS_RECORDS = 12 }; /* of @mono and @stereo */
enum { CORPUS_CLASSES = 7 };  /* of `speaker` and `tags` */

/* The options that speech is stored with. */
#define CORPUS_CLOCK                                                                               \
    "audio_fields=clean field_rate=feats:100 field_rate=pitch:100 field_rate=phones:50 "           \
    "field_rate=tags:0 field_rate=scores:0"

/* Writes those that the text names, unless they are there. */
void corpus_write(const char *text);

/* A speaker model's list, with every op but the spectrum. It needs @rooms and @noise. */
#define SPEAKER_LIST(length)                                                                       \
    "transforms=[{'type':'speed','factors':[0.9,1.0,1.1],'name':'speed'},"                         \
    "{'type':'crop','length':" #length ",'short':'repeat'},"                                       \
    "{'type':'one_of','p':0.6,'choices':[{'type':'reverb','dataset':'@rooms'},"                    \
    "{'type':'mix','dataset':'@noise','snr':[0,15]}]},"                                            \
    "{'type':'features','kind':'kaldi_fbank','window':'hamming','dither':1},"                      \
    "{'type':'normalize','by':'mean'}] fields=feats,speaker"
