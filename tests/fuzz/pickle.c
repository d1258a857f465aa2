/* Pickles, and both formats of torch.save. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_reader(pickle_read, data, size);
    return 0;
}
