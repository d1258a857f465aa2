/* Commands that write audio, as Kaldi's and Lhotse's lists have them. None is ever run. */
#pragma once

#include "convert/audio_source.h"

/* Where the command only decodes a file, gives the source that file's path, and says what the
 * command would make of it. Otherwise rejects the item, with `place` before the message. */
void pipe_read(conversion *conversion, item *item, const char *command, const char *place,
               audio_source *source);
