/* .npy, .npz and safetensors files. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_reader(numpy_format.read_bytes, data, size);
    fuzz_reader(safetensors_format.read_bytes, data, size);
    return 0;
}
