#include "convert/plugin.h"

#include "base/dtype.h"
#include "base/spool.h"
#include "convert/audio.h"
#include "convert/input.h"
#include "convert/output.h"
#include "convert/parts.h"
#include "convert/roles.h"
#include "convert/samples.h"
#include "convert/survey.h"

typedef struct {
    conversion run;
    team *team; /* NULL for one process */
} task;

static collate_status run_stages(void *context, collate_error *error) {
    task *self = context;
    conversion *run = &self->run;
    TRY(request_read(&run->request, run->call, &run->arena, error));
    roles_take_options(run, run->call->settings);
    bool is_first = run->call->settings->rank <= 0;
    if (is_first)
        TRY(output_check(run, error));
    TRY(team_join(run, &self->team, error));
    if (!is_first && !self->team)
        TRY(output_check(run, error));
    run->is_quiet = !is_first && self->team;
    TRY(files_start_spool(run, error));
    for (size_t i = 0; i < run->call->input_count; i++)
        TRY(input_read(run, run->call->inputs[i], error));
    TRY(lhotse_join(run, error));
    TRY(survey_items(run, error));
    if (self->team)
        return parts_write(run, self->team, error);
    TRY(output_write(run, error));
    team_clear(run->request.output);
    if (run->uses_current_folder)
        files_depend_on(run, "");
    return COLLATE_OK;
}

static collate_status convert(const convert_call *call, collate_error *error) {
    task self = {0};
    conversion_init(&self.run, call);
    collate_status status = memory_guard(run_stages, &self, error);
    if (status == COLLATE_ERROR_MEMORY && spool_check(self.run.spool, error) != COLLATE_OK)
        status = error->status; /* it was the disk that ran out */
    team_leave(self.team, status, error);
    status = conversion_end(&self.run, status, error);
    conversion_free(&self.run);
    return status;
}

typedef struct {
    job work;
    collate_value clip;
    int channels;
} clip_job;

static collate_status prepare_clip(void *context, collate_error *error) {
    clip_job *self = context;
    collate_value *clip = &self->clip;
    if (clip->dtype == COLLATE_UINT8 && clip->sample_rate == 0) {
        audio_source source = {.bytes = {clip->shape[0] > 0 ? clip->data : "", clip->shape[0]}};
        TRY(audio_load(&source, &self->work, clip, error));
        self->channels = (int)clip->shape[1];
    } else if (!dtype_holds_samples(clip->dtype) || clip->ndim < 1 || clip->ndim > 2) {
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is not an array of int16 or float samples, [N] or [N, channels]");
    } else {
        self->work.conversion->request.channel = CHANNELS_KEEP;
    }
    return samples_adjust(&self->work, clip, error);
}

static collate_status load_clip(const collate_value *given, int rate, clip_fn take, void *context,
                                collate_error *error) {
    conversion run;
    conversion_init(&run, NULL);
    run.request.sample_rate = rate;
    clip_job self = {.work = {.conversion = &run}, .clip = *given, .channels = 1};
    collate_status status = memory_guard(prepare_clip, &self, error);
    clip_origin origin;
    if (status == COLLATE_OK)
        status = take(context, &self.clip, self.channels,
                      samples_find_origin(&self.work, &self.clip, &origin) ? &origin : NULL, error);
    arena_free(&self.work.arena);
    conversion_free(&run);
    return status;
}

const converter_table collate_converter = {COLLATE_VERSION, sizeof(settings), convert, load_clip,
                                           parquet_lend_reader};
