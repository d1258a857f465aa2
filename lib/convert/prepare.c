#include "convert/prepare.h"

#include <inttypes.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "convert/roles.h"
#include "convert/samples.h"
#include "convert/strided.h"
#include "convert/tokens.h"

collate_value *job_find_value(const job *work, const char *name) {
    for (size_t i = 0; name && i < work->record.value_count; i++)
        if (strcmp(work->record.values[i].name, name) == 0)
            return (collate_value *)&work->record.values[i];
    return NULL;
}

collate_status job_load_field(job *work, const field *from, collate_value *value,
                              collate_error *error) {
    *value = (collate_value){
        .name = from->name, .dtype = from->dtype, .ndim = from->ndim, .data = from->data};
    if (from->shape)
        memcpy(value->shape, from->shape, from->ndim * sizeof *from->shape);
    if (from->load)
        TRY(from->load(from->data, work, value, error));
    if (from->time_axis > 0 && from->time_axis < value->ndim)
        TRY(strided_move_axis_first(work, value, from->time_axis, error));
    if (from->drops_other_axis)
        value->ndim = 1;
    if (from->is_one_number)
        value->ndim = 0;
    return COLLATE_OK;
}

static int nearness_of(const collate_value *value, const collate_value *audio) {
    return value->ndim == 0 && value->dtype != COLLATE_TEXT
               ? rate_nearness(value->name, audio->name)
               : NO_RATE;
}

static double number_in(const collate_value *value) {
    return element_as_double(element_load(value->data, value->dtype, 0), value->dtype);
}

/* The field that states the audio's rate, or NULL. Only the main audio takes one from elsewhere. */
static collate_value *rate_field(const job *work, const collate_value *audio, bool is_main) {
    collate_value *values = (collate_value *)work->record.values, *stated = NULL;
    int nearest = is_main ? NO_RATE : RATE_ELSEWHERE;
    for (size_t i = 0; i < work->record.value_count; i++) {
        if (nearness_of(&values[i], audio) > nearest) {
            stated = &values[i];
            nearest = nearness_of(stated, audio);
        }
    }
    return stated;
}

static collate_status find_rate(const job *work, collate_value *audio,
                                const collate_value *main_audio, collate_error *error) {
    const collate_value *stated = rate_field(work, audio, audio == main_audio);
    if (stated && audio->sample_rate == 0) {
        audio->sample_rate = rate_from_number(number_in(stated));
        if (audio->sample_rate == 0)
            return FAIL(error, COLLATE_ERROR_DATA, "field \"%s\": %g is not a sample rate",
                        stated->name, number_in(stated));
    }
    const role *own = roles_find(work->conversion, audio->name);
    int given = own && !own->rate_origin ? rate_from_number(own->rate) : 0;
    if (given && audio->sample_rate && audio->sample_rate != given)
        return REFUSE(
            error,
            "--field-rate: the audio in field \"%s\" is at %d Hz, not %g. Leave it out of "
            "the option, and resample with --sample-rate",
            audio->name, audio->sample_rate, own->rate);
    if (audio->sample_rate == 0)
        audio->sample_rate = given ? given : main_audio->sample_rate;
    return COLLATE_OK;
}

static collate_status adjust_audio(job *work, collate_value *audio, bool is_main,
                                   collate_error *error) {
    collate_value *values = (collate_value *)work->record.values;
    const collate_value *stated = rate_field(work, audio, is_main);
    int original_rate = audio->sample_rate;
    TRY(samples_adjust(work, audio, error));
    for (size_t i = 0; i < work->record.value_count && audio->sample_rate != original_rate; i++) {
        int64_t rate = audio->sample_rate;
        bool is_stated = stated && &values[i] == stated;
        bool is_its_rate = is_stated || nearness_of(&values[i], audio) > RATE_ELSEWHERE;
        if (is_its_rate && rint(number_in(&values[i])) == original_rate) {
            values[i].dtype = COLLATE_INT64;
            values[i].data = arena_copy(&work->arena, &rate, sizeof rate);
        } else if (is_main && &values[i] != audio && values[i].ndim > 0 &&
                   dtype_is_float(values[i].dtype) &&
                   !roles_find(work->conversion, values[i].name)) {
            note(work->conversion, "the audio is resampled, but \"%s\" stays as it is",
                 values[i].name);
        }
    }
    return COLLATE_OK;
}

static collate_value *further_audio(const job *work, const role *own,
                                    const collate_value *main_audio) {
    collate_value *value = own->is_audio ? job_find_value(work, own->field) : NULL;
    return value == main_audio ? NULL : value;
}

/* All rates are found first, since resampling changes those that the others go by. */
static collate_status adjust_all_audio(job *work, collate_value *main_audio, collate_error *error) {
    TRY(find_rate(work, main_audio, main_audio, error));
    for (const role *each = work->conversion->roles; each; each = each->next) {
        collate_value *audio = further_audio(work, each, main_audio);
        if (audio)
            TRY(find_rate(work, audio, main_audio, error));
    }
    TRY(adjust_audio(work, main_audio, true, error));
    work->sample_rate = main_audio->sample_rate;
    work->samples = main_audio->shape[0];
    for (const role *each = work->conversion->roles; each; each = each->next) {
        collate_value *audio = further_audio(work, each, main_audio);
        collate_status status = audio ? adjust_audio(work, audio, false, error) : COLLATE_OK;
        if (status != COLLATE_OK)
            error_prefix(error, "field \"%s\"", each->field);
        TRY(status);
    }
    return COLLATE_OK;
}

/* `spare` is room for one more value. */
static collate_status add_token_ids(job *work, collate_value *spare, collate_error *error) {
    const conversion *run = work->conversion;
    const collate_value *transcript = job_find_value(work, run->transcript_field);
    if (!transcript || transcript->dtype != COLLATE_TEXT)
        return FAIL(error, COLLATE_ERROR_DATA, "it has no transcript for --tokens");
    *spare = (collate_value){.name = "label"};
    work->record.value_count++;
    return tokens_encode(run->tokens, transcript->data, work, spare, error);
}

/* No model has that many frames, so the number was meant for features, whose hop nothing gives. */
static collate_status check_subsampling(const collate_value *audio, int subsampling,
                                        collate_error *error) {
    enum { MOST_FRAMES_A_SECOND = 400, LOWEST_RATE = 8000, USUAL_RATE = 16000 };
    int64_t rate = audio->sample_rate;
    if ((rate ? rate : LOWEST_RATE) / subsampling <= MOST_FRAMES_A_SECOND)
        return COLLATE_OK;
    rate = rate ? rate : USUAL_RATE;
    return FAIL(error, COLLATE_ERROR_ARGUMENT,
                "--ctc-filter has audio and no feats, so --subsampling must give the samples for "
                "each of the model's output frames. For a hop of 10 ms at %" PRId64
                " Hz and a model that then shortens by %d, that is --subsampling=%" PRId64,
                rate, subsampling, size_ceil_div(rate * subsampling, 100));
}

/* CTC needs a frame for each label, and one more for a blank between equal neighbours. */
static collate_status apply_ctc_filter(job *work, const collate_value *audio,
                                       collate_error *error) {
    const collate_value *label = job_find_value(work, work->conversion->label_field);
    const collate_value *input = job_find_value(work, "feats");
    input = input ? input : audio;
    if (!input || input->ndim == 0 || !label || label->ndim != 1)
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "--ctc-filter needs feats or audio, and a label that is a sequence of ids. "
                    "Give --labels or --tokens");
    int subsampling = work->conversion->request.subsampling;
    if (input == audio)
        TRY(check_subsampling(audio, subsampling, error));
    int64_t needed = label->shape[0];
    for (int64_t i = 1; i < label->shape[0]; i++)
        needed += element_load(label->data, label->dtype, i) ==
                  element_load(label->data, label->dtype, i - 1);
    int64_t frames = input->shape[0] / subsampling;
    if (frames < needed)
        work->filtered = arena_format(
            &work->arena, "it has %" PRId64 " frames, and CTC needs %" PRId64, frames, needed);
    return COLLATE_OK;
}

static void prepare_for_writer(job *work) {
    collate_writer *writer = work->conversion->writer;
    if (!writer || work->filtered)
        return;
    clip_origin *clips = arena_zeros(&work->arena, work->record.value_count * sizeof *clips);
    work->clips.items = clips;
    for (size_t i = 0; i < work->record.value_count; i++)
        work->clips.count +=
            samples_find_origin(work, &work->record.values[i], &clips[work->clips.count]);
    work->prepared = collate_private_writer.prepare(writer, &work->record, work->clips);
    work->arena.bytes += collate_private_writer.measure(work->prepared); /* for the pool's bound */
}

static collate_status prepare(void *context, collate_error *error) {
    job *work = context;
    const item *from = work->item;
    if (from->is_filtered) {
        work->filtered = from->problem;
        return COLLATE_OK;
    }
    if (from->problem)
        return FAIL(error, COLLATE_ERROR_DATA, "%s", from->problem);
    collate_value *values =
        arena_zeros(&work->arena, (size_t)(from->field_count + 1) * sizeof *values);
    collate_value *next = values, *audio = NULL;
    for (const field *each = from->fields; each; each = each->next, next++) {
        TRY(job_load_field(work, each, next, error));
        const char *chosen = work->conversion->main_audio;
        if (each->is_audio && (!audio || (chosen && strcmp(each->name, chosen) == 0)))
            audio = next;
        work->bytes += size_product(next->shape, next->ndim) * dtype_size(next->dtype);
    }
    work->record.values = values;
    work->record.value_count = (size_t)(next - values);
    if (audio)
        TRY(adjust_all_audio(work, audio, error));
    if (work->conversion->tokens)
        TRY(add_token_ids(work, next, error));
    if (work->conversion->request.ctc_filter)
        TRY(apply_ctc_filter(work, audio, error));
    prepare_for_writer(work);
    return COLLATE_OK;
}

void job_run(job *work, conversion *run, const item *from) {
    *work = (job){.conversion = run, .item = from, .record = {.key = from->key}};
    work->status = memory_guard(prepare, work, &work->error);
}

void job_clear(job *work) {
    collate_record_free(work->stored);
    work->stored = NULL;
    collate_private_writer.release(work->prepared);
    work->prepared = NULL;
    arena_free(&work->arena);
}
