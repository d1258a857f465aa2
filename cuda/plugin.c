/* The CUDA plug-in's one entry point. */
#include <nvtx3/nvToolsExt.h>

#include "buffer.h"
#include "instance.h"
#include "nccl_engine.h"
#include "stage.h"

static void range_push(const char *name) {
    nvtxRangePushA(name);
}

static void range_pop(void) {
    nvtxRangePop();
}

COLLATE_API const backend_table *collate_backend_entry(void);

const backend_table *collate_backend_entry(void) {
    static const backend_table table = {.interface = BACKEND_INTERFACE,
                                        .open = context_open,
                                        .close = context_close,
                                        .buffer_create = device_buffer_create,
                                        .buffer_destroy = device_buffer_destroy,
                                        .stage_create = stage_create,
                                        .stage_destroy = stage_destroy,
                                        .stage_address = stage_address,
                                        .instance_create = instance_create,
                                        .instance_destroy = instance_destroy,
                                        .submit = stage_submit,
                                        .count_devices = context_count_devices,
                                        .adopt_thread = context_adopt_thread,
                                        .stage_wait = stage_wait,
                                        .upload = stage_upload,
                                        .free_bytes = device_free_bytes,
                                        .use = fence_use,
                                        .release = fence_release,
                                        .read = device_buffer_read,
                                        .upload_rate = stage_upload_rate,
                                        .range_push = range_push,
                                        .range_pop = range_pop,
                                        .nccl = &nccl_functions};
    /* NVTX starts itself on first use, which is not safe from two workers at once. */
    nvtxInitialize(NULL);
    return &table;
}
