/* What the parts of the program group-rank share. */
#pragma once

#include "base/error.h"

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL(error, COLLATE_ERROR_DATA, "%s:%d: expected %s", __FILE__, __LINE__,       \
                        #condition);                                                               \
    } while (0)

/* Runs every collective and checks its result. */
collate_status exercise(collate_group *group, collate_error *error);

/* Does `work` on a copy of `data` in the GPU's memory, and copies the result back. The upload is
 * only queued, on a stream that is not the default one, so `work` must keep to that stream. */
typedef collate_status (*gpu_work)(void *context, void *data, collate_stream stream,
                                   collate_error *error);
collate_status on_gpu(void *data, size_t size, gpu_work work, void *context, collate_error *error);
/* Checks the thread's device, the raw communicator, and a collective in a graph's capture. */
collate_status exercise_gpu(collate_group *group, collate_error *error);
