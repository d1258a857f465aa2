/* Manifests with more than one column of audio files, such as noisy and clean. */
#pragma once

#include "convert/item.h"

/* The manifest's items start at `first`. Its reader has made one column their audio, and the others
 * text. If more of them hold audio files, each of these columns becomes audio under its own name.
 */
collate_status audio_columns_settle(conversion *conversion, const char *path, int64_t first,
                                    collate_error *error);
