/* Pinned slots, their twins on the device, and queueing a batch. See backend/table.h. */
#pragma once

#include "context.h"

collate_status stage_create(backend_context *context, int64_t bytes, backend_stage **stage,
                            char **host, collate_error *error);
void stage_destroy(backend_context *context, backend_stage *stage);
const char *stage_address(const backend_stage *stage);
collate_status stage_upload(backend_context *context, backend_stage *stage, void *into,
                            int64_t bytes, collate_error *error);
collate_status stage_wait(backend_context *context, backend_stage *stage, collate_error *error);
collate_status stage_submit(backend_context *context, backend_stage *stage, const backend_job *job,
                            collate_error *error);
collate_status stage_upload_rate(backend_context *context, double *rate, collate_error *error);
