/* The kinds of features, and what the options change in them. docs/features.md has the table. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "transforms/mel_filters.h"
#include "transforms/table.h"

enum { WHISPER_RATE = 16000, WHISPER_SECONDS = 30 };

typedef struct {
    const char *name;
    bank_style bank;
    edge_rule edges;
    int hop;               /* 0 for half the window */
    bool follows_rate;     /* a window of 25 ms every 10 ms, and an FFT of the next power of two */
    bool symmetric_window; /* and not periodic */
    bool drops_last_frame; /* of centred ones */
    bool log;
    double window_power, preemphasis, input_scale, f_min;
    float log_add, log_floor;
} kind;

static const kind kinds[] = {
    [FEATURES_STFT] = {"stft", BANK_NONE, EDGES_REFLECT, .window_power = 1, .input_scale = 1,
                       .log_floor = 1e-10f},
    [FEATURES_MEL] = {"mel", BANK_HTK, EDGES_REFLECT, .window_power = 1, .input_scale = 1,
                      .log_floor = 1e-10f},
    [FEATURES_KALDI] = {"kaldi_fbank", BANK_KALDI, EDGES_SNIP, .follows_rate = true,
                        .symmetric_window = true, .log = true, .window_power = 0.85,
                        .preemphasis = 0.97, .input_scale = 32768, .f_min = 20,
                        .log_floor = FLT_EPSILON},
    [FEATURES_WHISPER] = {"whisper", BANK_SLANEY, EDGES_REFLECT, .hop = 160,
                          .drops_last_frame = true, .log = true, .window_power = 1,
                          .input_scale = 1, .log_floor = 1e-10f},
    [FEATURES_NEMO] = {"nemo", BANK_SLANEY, EDGES_ZEROS, .follows_rate = true,
                       .symmetric_window = true, .drops_last_frame = true, .log = true,
                       .window_power = 1, .preemphasis = 0.97, .input_scale = 1,
                       .log_add = 0x1p-24f}};

static int integer_or(int64_t option, int fallback) {
    return option == UNSET ? fallback : (int)option;
}

static double number_or(double option, double fallback) {
    return isnan(option) ? fallback : option;
}

static collate_status choose_sizes(const settings *settings, const kind *kind, int rate,
                                   spectrogram *gram, collate_error *error) {
    if (kind->follows_rate) {
        gram->win_length = integer_or(settings->win_length, rate / 40);
        gram->hop = integer_or(settings->hop_length, rate / 100);
        gram->n_fft = 2;
        while (gram->n_fft < gram->win_length && gram->n_fft < LARGEST_FFT)
            gram->n_fft *= 2;
        gram->n_fft = integer_or(settings->n_fft, gram->n_fft);
    } else {
        gram->n_fft = integer_or(settings->n_fft, 400);
        gram->win_length = integer_or(settings->win_length, gram->n_fft);
        gram->hop = integer_or(settings->hop_length, kind->hop ? kind->hop : gram->win_length / 2);
    }
    if (gram->win_length > gram->n_fft)
        return REFUSE(error, "option win_length (%d) must not be more than n_fft (%d)",
                      gram->win_length, gram->n_fft);
    if (gram->win_length < 2 || gram->hop < 1 || gram->hop > LARGEST_FFT)
        return REFUSE(error,
                      "features=%s has no usual sizes at %d Hz. Set win_length and "
                      "hop_length.",
                      kind->name, rate);
    return COLLATE_OK;
}

/* torch.stft's frames are n_fft long, with the window in their middle. Kaldi's are the window. */
static void place_frames(const kind *kind, spectrogram *gram) {
    int span = gram->per_frame ? gram->win_length : gram->n_fft;
    gram->first = (span - gram->win_length) / 2;
    if (gram->edges == EDGES_SNIP) {
        gram->bias = gram->hop - span;
    } else if (gram->edges == EDGES_SYMMETRIC) {
        gram->first = gram->hop / 2 - gram->win_length / 2;
        gram->bias = gram->hop / 2;
    } else {
        gram->first -= span / 2;
        gram->bias = (kind->drops_last_frame ? 0 : gram->hop) - span % 2;
    }
}

static collate_status make_window(const kind *kind, double scale, spectrogram *gram,
                                  collate_error *error) {
    gram->window = calloc((size_t)gram->n_fft + WINDOW_SLACK, sizeof *gram->window);
    if (!gram->window)
        return FAIL_MEMORY(error);
    int period = gram->win_length - kind->symmetric_window;
    for (int i = 0; i < gram->win_length; i++)
        gram->window[i] =
            (float)(scale * pow(0.5 - 0.5 * cos(2 * M_PI * i / period), kind->window_power));
    return COLLATE_OK;
}

static collate_status make_filters(const settings *settings, const kind *kind, int rate,
                                   spectrogram *gram, collate_error *error) {
    /* torchaudio and transformers put the last bin at half the rate, rounded down, even when the
     * rate or n_fft is odd. */
    int half_rate = rate / 2, last_bin = gram->n_fft / 2;
    double nyquist = kind->follows_rate ? rate / 2.0 : half_rate;
    double high = number_or(settings->f_max, 0);
    bank bank = {kind->bank, (int)settings->n_mels, number_or(settings->f_min, kind->f_min),
                 high > 0 ? high : nyquist + high,
                 kind->follows_rate ? (double)rate / gram->n_fft : nyquist / last_bin};
    if (bank.high > rate / 2.0)
        return REFUSE(error, "option f_max (%g) is above the Nyquist frequency of %d Hz audio",
                      bank.high, rate);
    if (bank.low >= bank.high)
        return REFUSE(error, "option f_min (%g Hz) must be below f_max (%g Hz)", bank.low,
                      bank.high);
    return filters_make(&bank, gram, error);
}

/* (log10(x) + 4) / 4, so that its range of 8 becomes 2. */
static collate_status follow_whisper(int rate, op_spec *spec, collate_error *error) {
    spectrogram *gram = &spec->spectrogram;
    if (rate != WHISPER_RATE)
        return REFUSE(error,
                      "option features=whisper is for audio at %d Hz, not %d. Resample it with "
                      "`collate-convert --sample-rate`.",
                      WHISPER_RATE, rate);
    if (!gram->log)
        return REFUSE(error, "option log: features=whisper is always a logarithm");
    gram->fixed_samples = (int64_t)WHISPER_SECONDS * WHISPER_RATE;
    gram->log_gain = (float)(M_LOG10E / 4);
    gram->log_bias = 1;
    spec->edits.range = 2;
    spec->edits.silence = (-10 + 4) / 4.0f;
    return COLLATE_OK;
}

static collate_status define_spectrogram(const settings *settings, int rate, op_spec *spec,
                                         collate_error *error) {
    const kind *kind = &kinds[settings->features];
    if (rate == 0 && kind->bank != BANK_NONE)
        return REFUSE(error,
                      "option features=%s needs the audio's rate, which the records do not "
                      "state. Set the option sample_rate.",
                      kind->name);
    double scale = number_or(settings->input_scale, kind->input_scale);
    if (scale == 0)
        return REFUSE(error, "option input_scale must be more than 0");
    spectrogram *gram = &spec->spectrogram;
    *gram = (spectrogram){.edges = (edge_rule)integer_or(settings->edges, (int)kind->edges),
                          .per_frame = settings->features == FEATURES_KALDI,
                          .log = integer_or(settings->log, kind->log),
                          .dither = (float)(settings->dither / scale),
                          .preemphasis = (float)number_or(settings->preemphasis, kind->preemphasis),
                          .log_add = kind->log_add,
                          .log_floor = kind->log_floor,
                          .log_gain = 1};
    TRY(choose_sizes(settings, kind, rate, gram, error));
    place_frames(kind, gram);
    if (settings->features == FEATURES_WHISPER)
        TRY(follow_whisper(rate, spec, error));
    TRY(make_window(kind, scale, gram, error));
    spec->width = kind->bank == BANK_NONE ? gram->n_fft / 2 + 1 : (int)settings->n_mels;
    return kind->bank == BANK_NONE ? COLLATE_OK : make_filters(settings, kind, rate, gram, error);
}

collate_status features_check_unused(const settings *settings, collate_error *error) {
    const struct {
        const char *name;
        bool given;
    } options[] = {{"n_fft", settings->n_fft != UNSET},
                   {"win_length", settings->win_length != UNSET},
                   {"hop_length", settings->hop_length != UNSET},
                   {"f_min", !isnan(settings->f_min)},
                   {"f_max", !isnan(settings->f_max)},
                   {"edges", settings->edges != UNSET},
                   {"preemphasis", !isnan(settings->preemphasis)},
                   {"dither", settings->dither != 0},
                   {"input_scale", !isnan(settings->input_scale)},
                   {"log", settings->log == true}};
    for (size_t i = 0; i < COUNT_OF(options) && settings->features == UNSET; i++)
        if (options[i].given)
            return REFUSE(error, "option %s has no effect without the option features",
                          options[i].name);
    return COLLATE_OK;
}

static int64_t length(const transform *self, const draw_key *key, int64_t samples) {
    (void)key;
    return spectrogram_length(&self->op->spectrogram, samples);
}

static void draw(const transform *self, const draw_key *key, clip_row *row, mask_span *masks) {
    (void)masks;
    const spectrogram *gram = &self->op->spectrogram;
    row->frames = spectrogram_frames(gram, row->length);
    if (gram->dither != 0) {
        random_stream random = draw_start(key, RANDOM_DITHER);
        row->noise_key = random_next(&random);
    }
}

static collate_status configure(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error) {
    if (inputs->settings->features == UNSET)
        return COLLATE_OK;
    TRY(need_audio(inputs, "features", error));
    int rate = inputs->fields[inputs->audio].sample_rate;
    int field = pipeline_add_field(pipeline, inputs, "feats");
    TRY(pipeline_emit(pipeline, OP_FEATURES, "feats", inputs->audio, field, error));
    pipeline_node *node = pipeline_node_of(pipeline, (size_t)field);
    TRY(define_spectrogram(inputs->settings, rate, node->op, error));

    const spectrogram *gram = &node->op->spectrogram;
    node->fixed_input = gram->fixed_samples;
    node->fixed_length = spectrogram_length(gram, gram->fixed_samples);
    node->fixed_by = "features=whisper";
    pipeline->fields[field].rate = (double)rate / gram->hop;
    pipeline->fields[field].computed = (collate_field){
        .name = "feats", .dtype = COLLATE_FLOAT32, .ndim = 2, .shape = {0, node->op->width}};
    return pipeline_add(pipeline, &features_transform, sizeof(transform), field, NULL, error);
}

const transform_type features_transform = {.configure = configure, .length = length, .draw = draw};
