/* Copies steps of the input to the output; see gather_source. */
#include <string.h>

#include "backend/framing.h"
#include "base/size.h"
#include "cpu/instance.h"

static collate_status prepare(op_instance *instance, collate_error *error) {
    (void)instance, (void)error;
    return COLLATE_OK;
}

static void run(const row_job *job, char *workspace) {
    (void)workspace;
    const gathering *how = &job->instance->spec->gathering;
    const clip_row *clip = job->clip;
    int64_t bytes = job->op->width / how->joined * dtype_size((collate_dtype)clip->dtype);
    char *into = (char *)row_floats(job);
    for (int64_t step = 0, end = clip->frames * how->joined, count; step < end; step += count) {
        int64_t source = gather_source(how, job->spans, step, clip->length);
        if (source < 0) {
            memset(into + step * bytes, 0, (size_t)((end - step) * bytes));
            return;
        }
        count = how->rule <= GATHER_REPEAT ? size_min(clip->length - source, end - step) : 1;
        memcpy(into + step * bytes, clip->source + source * bytes, (size_t)(count * bytes));
    }
}

const cpu_op gather_op = {prepare, run};
