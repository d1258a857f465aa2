/* WebDataset's tar files, with their text, JSON and .npy members. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_reader(tar_read, data, size);
    return 0;
}
