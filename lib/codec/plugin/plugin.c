/* What libcollate-codecs.so exports. */
#include "codec/plugin/file.h"
#include "codec/plugin/flac.h"

COLLATE_API const codec_plugin collate_codecs = {&flac_codec, &file_codec, flac_encode};
