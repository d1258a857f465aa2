/* Kaldi's arks: plain, compressed and text. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_reader(ark_read, data, size);
    return 0;
}
