/* The kinds of features, and what the options change in them. docs/features.md has the table. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "transforms/mel_filters.h"
#include "transforms/table.h"

enum { WHISPER_RATE = 16000, WHISPER_SECONDS = 30 };

enum { WINDOW_HANN, WINDOW_HAMMING, WINDOW_POVEY, WINDOW_BLACKMAN, WINDOW_RECTANGULAR };

typedef struct {
    transform head;
    int64_t kind, n_fft, win_length, hop_length, n_mels, edges, log, normalize;
    int64_t window, mel_scale, power;
    double f_min, f_max, preemphasis, dither, input_scale, floor;
    char *normalize_stats;
} features;

static const char as_option[] = "As the option.";

static const option keys[] = {
    KEY(features, kind, "kind", CHOICE, CHOICES(FEATURE_KINDS), NULL,
        "Required: which one. Each has the defaults of the tool that it follows."),
    KEY(features, n_fft, "n_fft", INTEGER, RANGE(2, LARGEST_FFT), NULL, as_option),
    KEY(features, win_length, "win_length", INTEGER, RANGE(2, LARGEST_FFT), NULL, as_option),
    KEY(features, hop_length, "hop_length", INTEGER, RANGE(1, LARGEST_FFT), NULL, as_option),
    KEY(features, n_mels, "n_mels", INTEGER, RANGE(1, 1024), NULL, as_option),
    KEY(features, f_min, "f_min", NUMBER, RANGE(0, INT32_MAX), NULL, as_option),
    KEY(features, f_max, "f_max", NUMBER, RANGE(-INT32_MAX, INT32_MAX), NULL, as_option),
    KEY(features, edges, "edges", CHOICE, CHOICES("snip|reflect|zeros|symmetric"), NULL, as_option),
    KEY(features, preemphasis, "preemphasis", NUMBER, RANGE(0, 1), NULL, as_option),
    KEY(features, dither, "dither", NUMBER, RANGE(0, INT32_MAX), NULL, as_option),
    KEY(features, input_scale, "input_scale", NUMBER, RANGE(0, INT32_MAX), NULL, as_option),
    KEY(features, log, "log", SWITCH, NONE, NULL, as_option),
    KEY(features, normalize, "normalize", CHOICE, CHOICES("none|utterance|global"), NULL,
        as_option),
    KEY(features, normalize_stats, "normalize_stats", PATH, NONE, NULL, as_option),
    KEY(features, window, "window", CHOICE, CHOICES("hann|hamming|povey|blackman|rectangular"),
        NULL, "It is symmetric for kaldi_fbank and nemo, and else periodic."),
    KEY(features, mel_scale, "mel_scale", CHOICE, CHOICES("htk|kaldi|slaney"), NULL,
        "The filters. Slaney's have an area of 1, and the others a height of 1."),
    KEY(features, power, "power", INTEGER, RANGE(1, 2), NULL,
        "1 for the magnitude, 2 for the power, before any filters."),
    KEY(features, floor, "floor", NUMBER, RANGE(0, INT32_MAX), NULL,
        "The least value whose logarithm is taken.")};

typedef struct {
    const char *name;
    bank_style bank;
    edge_rule edges;
    int n_fft, hop;        /* a hop of 0 is half the window */
    bool follows_rate;     /* a window of 25 ms every 10 ms, and an FFT of the next power of two */
    bool symmetric_window; /* and not periodic */
    bool drops_last_frame; /* of centred ones */
    bool centres_on_hops;  /* frame i is centred on the middle of hop i, and not on its start */
    bool log, takes_root;
    int window, n_mels;                            /* 0 for 80 */
    double preemphasis, input_scale, f_min, f_max; /* an f_max of 0 is the Nyquist frequency */
    float root_add, log_add, log_floor;
} kind;

static const kind kinds[] = {
    [FEATURES_STFT] = {"stft", BANK_NONE, EDGES_REFLECT, 400, .takes_root = true, .input_scale = 1,
                       .log_floor = 1e-10f},
    [FEATURES_MEL] = {"mel", BANK_HTK, EDGES_REFLECT, 400, .input_scale = 1, .log_floor = 1e-10f},
    [FEATURES_KALDI] = {"kaldi_fbank", BANK_KALDI, EDGES_SNIP, .follows_rate = true,
                        .symmetric_window = true, .log = true, .window = WINDOW_POVEY,
                        .preemphasis = 0.97, .input_scale = 32768, .f_min = 20,
                        .log_floor = FLT_EPSILON},
    [FEATURES_WHISPER] = {"whisper", BANK_SLANEY, EDGES_REFLECT, 400, 160, .drops_last_frame = true,
                          .log = true, .input_scale = 1, .log_floor = 1e-10f},
    [FEATURES_NEMO] = {"nemo", BANK_SLANEY, EDGES_ZEROS, .follows_rate = true,
                       .symmetric_window = true, .drops_last_frame = true, .log = true,
                       .preemphasis = 0.97, .input_scale = 1, .log_add = 0x1p-24f},
    [FEATURES_HIFIGAN] = {"hifigan", BANK_SLANEY, EDGES_REFLECT, 1024, 256, .centres_on_hops = true,
                          .log = true, .takes_root = true, .input_scale = 1, .f_max = 8000,
                          .root_add = 1e-9f, .log_floor = 1e-5f},
    [FEATURES_VOCOS] = {"vocos", BANK_HTK, EDGES_REFLECT, 1024, 256, .log = true,
                        .takes_root = true, .n_mels = 100, .input_scale = 1, .log_floor = 1e-7f}};

static const char *kind_key(const features *self) {
    return self->head.option ? "features" : "kind";
}

static int integer_or(int64_t option, int fallback) {
    return option == UNSET ? fallback : (int)option;
}

static double number_or(double option, double fallback) {
    return isnan(option) ? fallback : option;
}

static collate_status choose_sizes(const features *self, const kind *kind, int rate,
                                   spectrogram *gram, collate_error *error) {
    if (kind->follows_rate) {
        gram->win_length = integer_or(self->win_length, rate / 40);
        gram->hop = integer_or(self->hop_length, rate / 100);
        gram->n_fft = 2;
        while (gram->n_fft < gram->win_length && gram->n_fft < LARGEST_FFT)
            gram->n_fft *= 2;
        gram->n_fft = integer_or(self->n_fft, gram->n_fft);
    } else {
        gram->n_fft = integer_or(self->n_fft, kind->n_fft);
        gram->win_length = integer_or(self->win_length, gram->n_fft);
        gram->hop = integer_or(self->hop_length, kind->hop ? kind->hop : gram->win_length / 2);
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
    } else if (kind->centres_on_hops) {
        int overhang = (span - gram->hop) / 2;
        gram->first -= overhang;
        gram->bias = 2 * overhang + gram->hop - span;
    } else {
        gram->first -= span / 2;
        gram->bias = (kind->drops_last_frame ? 0 : gram->hop) - span % 2;
    }
}

static double window_at(int window, double angle) {
    switch (window) {
    case WINDOW_HANN: return 0.5 - 0.5 * cos(angle);
    case WINDOW_HAMMING: return 0.54 - 0.46 * cos(angle);
    case WINDOW_POVEY: return pow(0.5 - 0.5 * cos(angle), 0.85);
    case WINDOW_BLACKMAN: return 0.42 - 0.5 * cos(angle) + 0.08 * cos(2 * angle);
    default: return 1;
    }
}

static collate_status make_window(const features *self, const kind *kind, double scale,
                                  spectrogram *gram, collate_error *error) {
    gram->window = calloc((size_t)gram->n_fft + 1, sizeof *gram->window);
    if (!gram->window)
        return FAIL_MEMORY(error);
    int period = gram->win_length - kind->symmetric_window;
    int window = integer_or(self->window, kind->window);
    for (int i = 0; i < gram->win_length; i++)
        gram->window[i] = (float)(scale * window_at(window, 2 * M_PI * i / period));
    return COLLATE_OK;
}

static int count_mels(const features *self, const kind *kind) {
    return integer_or(self->n_mels, kind->n_mels ? kind->n_mels : 80);
}

static collate_status make_filters(const features *self, const kind *kind, int rate,
                                   spectrogram *gram, collate_error *error) {
    /* torchaudio and transformers put the last bin at half the rate, rounded down, even when the
     * rate or n_fft is odd. */
    int half_rate = rate / 2, last_bin = gram->n_fft / 2;
    double nyquist = kind->follows_rate ? rate / 2.0 : half_rate;
    double high = number_or(self->f_max, fmin(kind->f_max, nyquist));
    bank_style style =
        self->mel_scale == UNSET ? kind->bank : (bank_style)(BANK_HTK + self->mel_scale);
    bank bank = {style, count_mels(self, kind), number_or(self->f_min, kind->f_min),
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
static collate_status follow_whisper(const features *self, int rate, op_spec *spec,
                                     collate_error *error) {
    spectrogram *gram = &spec->spectrogram;
    if (rate != WHISPER_RATE)
        return REFUSE(error,
                      "option %s=whisper is for audio at %d Hz, not %d. Resample it with "
                      "the transform resample, or `collate-convert --sample-rate`.",
                      kind_key(self), WHISPER_RATE, rate);
    if (!gram->log)
        return REFUSE(error, "option log: %s=whisper is always a logarithm", kind_key(self));
    gram->fixed_samples = (int64_t)WHISPER_SECONDS * WHISPER_RATE;
    gram->log_gain = (float)(M_LOG10E / 4);
    gram->log_bias = 1;
    spec->edits.range = 2;
    spec->edits.silence = (-10 + 4) / 4.0f;
    return COLLATE_OK;
}

static collate_status define_spectrogram(const features *self, int rate, op_spec *spec,
                                         collate_error *error) {
    const kind *kind = &kinds[self->kind];
    if (rate == 0 && kind->bank != BANK_NONE)
        return REFUSE(error,
                      "option %s=%s needs the audio's rate, which the records do not "
                      "state. Set the option sample_rate.",
                      kind_key(self), kind->name);
    double scale = number_or(self->input_scale, kind->input_scale);
    if (scale == 0)
        return REFUSE(error, "option input_scale must be more than 0");
    spectrogram *gram = &spec->spectrogram;
    *gram = (spectrogram){.edges = (edge_rule)integer_or(self->edges, (int)kind->edges),
                          .per_frame = self->kind == FEATURES_KALDI,
                          .log = integer_or(self->log, kind->log),
                          .takes_root = self->power == UNSET ? kind->takes_root : self->power == 1,
                          .root_add = kind->root_add,
                          .dither = (float)(number_or(self->dither, 0) / scale),
                          .preemphasis = (float)number_or(self->preemphasis, kind->preemphasis),
                          .log_add = kind->log_add,
                          .log_floor = (float)number_or(self->floor, kind->log_floor),
                          .log_gain = 1};
    if (!isnan(self->floor) && (!gram->log || self->floor < FLT_MIN))
        return REFUSE(error, "option floor must be more than 0, and is only for a logarithm");
    if (self->mel_scale != UNSET && kind->bank == BANK_NONE)
        return REFUSE(error, "option mel_scale has no effect on stft, which has no filters");
    TRY(choose_sizes(self, kind, rate, gram, error));
    place_frames(kind, gram);
    if (self->kind == FEATURES_WHISPER)
        TRY(follow_whisper(self, rate, spec, error));
    TRY(make_window(self, kind, scale, gram, error));
    spec->width = kind->bank == BANK_NONE ? gram->n_fft / 2 + 1 : count_mels(self, kind);
    return kind->bank == BANK_NONE ? COLLATE_OK : make_filters(self, kind, rate, gram, error);
}

/* Programs that have no list may rely on a lone n_mels being ignored. */
collate_status pipeline_check_options(const settings *settings, collate_error *error) {
    const struct {
        const char *name;
        bool given;
    } options[] = {{"n_fft", settings->n_fft != UNSET},
                   {"win_length", settings->win_length != UNSET},
                   {"hop_length", settings->hop_length != UNSET},
                   {"n_mels", settings->n_mels != UNSET && settings->transforms},
                   {"f_min", !isnan(settings->f_min)},
                   {"f_max", !isnan(settings->f_max)},
                   {"edges", settings->edges != UNSET},
                   {"preemphasis", !isnan(settings->preemphasis)},
                   {"dither", settings->dither != 0},
                   {"input_scale", !isnan(settings->input_scale)},
                   {"log", settings->log == true}};
    for (size_t i = 0; i < COUNT_OF(options) && settings->features == UNSET; i++)
        if (options[i].given)
            return REFUSE(
                error, "option %s has no effect without the option features%s", options[i].name,
                settings->transforms ? ". For the transform features, give it as a key." : "");
    return COLLATE_OK;
}

static int64_t length(const pipeline_node *node, const draw_key *key, int64_t samples) {
    (void)key;
    return spectrogram_length(&node->op->spectrogram, samples);
}

static void describe(const pipeline_node *node, const row_state *row, const op_row *into) {
    const spectrogram *gram = &node->op->spectrogram;
    into->clip->frames = spectrogram_frames(gram, into->clip->length);
    if (gram->dither != 0) {
        random_stream random = draw_start(node->owner, &row->key);
        into->clip->noise_key = random_next(&random);
    }
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_FEATURES, .length = length, .describe = describe};
    const features *self = (features *)head;
    if (self->kind == UNSET)
        return REFUSE(error, "it needs the key kind: " FEATURE_KINDS);
    TRY(need_one_channel(head, pipeline, error));
    node_facts audio = pipeline->nodes[head->input].facts;
    if (audio.rate_varies)
        return need_rate(head, pipeline, head->input, error);
    pipeline_node *node;
    TRY(pipeline_emit(pipeline, head, &type, head->input_field,
                      head->output ? head->output : head->type->gives, &node, error));
    TRY(define_spectrogram(self, (int)audio.rate, node->op, error));
    const spectrogram *gram = &node->op->spectrogram;
    node->facts = (node_facts){.width = node->op->width,
                               .rate = audio.rate / gram->hop,
                               .clock = audio.clock,
                               .ndim = 2,
                               .is_computed = true,
                               .is_float32 = true,
                               .fixed_input = gram->fixed_samples,
                               .fixed_length = spectrogram_length(gram, gram->fixed_samples)};
    return normalize_frames(node,
                            normalize_choose(self->normalize, self->normalize_stats, self->kind),
                            self->normalize_stats, error);
}

/* The option normalize is a transform of its own, since a warp comes between them. */
static collate_status from_options(transform *head, const settings *settings, int turn,
                                   collate_error *error) {
    (void)turn, (void)error;
    features *self = (features *)head;
    head->option = settings->features == UNSET ? NULL : "features";
    self->kind = settings->features;
    self->n_fft = settings->n_fft;
    self->win_length = settings->win_length;
    self->hop_length = settings->hop_length;
    self->n_mels = settings->n_mels;
    self->f_min = settings->f_min;
    self->f_max = settings->f_max;
    self->edges = settings->edges;
    self->preemphasis = settings->preemphasis;
    self->dither = settings->dither;
    self->input_scale = settings->input_scale;
    self->log = settings->log;
    self->normalize = NORMALIZE_NONE;
    return COLLATE_OK;
}

const transform_type features_transform = {
    NAMED("features", "A spectrogram, [frames, bins]. Its default output is feats; a list can have "
                      "several, each with its own output."),
    .size = sizeof(features),
    KEYS(keys),
    .gives = "feats",
    .lengths = DERIVES_LENGTHS,
    .is_always = true,
    .purpose = RANDOM_DITHER,
    .from_options = from_options,
    .configure = configure};
