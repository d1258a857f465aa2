/* Takes a fuzzer's bytes through a reader, the survey and the loading of every record. */
#pragma once

#include "convert/input.h"

typedef collate_status (*reader_fn)(conversion *conversion, const char *path, span bytes,
                                    collate_error *error);

void fuzz_reader(reader_fn read, const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
