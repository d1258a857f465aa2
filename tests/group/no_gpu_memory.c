/* For a build without the CUDA toolkit. */
#include "rank.h"

collate_status on_gpu(void *data, size_t size, gpu_work work, void *context, collate_error *error) {
    (void)data, (void)size, (void)work, (void)context;
    return FAIL(error, COLLATE_ERROR_DEVICE, "built without the CUDA toolkit");
}

collate_status exercise_gpu(collate_group *group, collate_error *error) {
    return on_gpu(NULL, 0, NULL, group, error);
}
