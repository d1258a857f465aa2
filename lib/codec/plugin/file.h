/* A value that is an audio file as it came, or a stretch of one. */
#pragma once

#include "codec/codec.h"

extern const codec file_codec;
