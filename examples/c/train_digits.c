/* Trains a classifier of spoken digits from libcollate's batches: softmax regression on the
 * energy in 16 bands over 4 stretches of each clip. Under a launcher it is data-parallel: each rank
 * has its own batches, and all take the same steps. The model is plain C, so the loader is asked
 * for the CPU. The group uses NCCL if there are GPUs, and else MPI.
 *
 *   collate-convert data/sample.tsv -o digits
 *   train-digits digits
 *   mpirun -n 4 train-digits digits
 */
#include <collate.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CLASSES = 10, BANDS = 16, STRETCHES = 4, FRAME = 40, INPUTS = BANDS * STRETCHES };
enum { EPOCHS = 20 };

typedef struct {
    double weights[CLASSES][INPUTS];
} model;

/* Sums over clips. All are doubles, so that one all-reduce adds up the ranks'. */
typedef struct {
    double gradient[CLASSES][INPUTS];
    double loss, right, clips;
} sums;

/* Goertzel's recurrence gives the power at one frequency. */
static double band_power(const float *frame, int band) {
    double gain = 2 * cos(3.14159265358979 * (band + 1) / (BANDS + 2)), last = 0, before = 0;
    for (int i = 0; i < FRAME; i++) {
        double next = frame[i] + gain * last - before;
        before = last;
        last = next;
    }
    return last * last + before * before - gain * last * before;
}

static void describe(const float *clip, int64_t length, double *inputs) {
    double power[INPUTS] = {0}, mean = 0;
    for (int64_t at = 0; at + FRAME <= length; at += FRAME)
        for (int band = 0; band < BANDS; band++)
            power[at * STRETCHES / length * BANDS + band] += band_power(clip + at, band);
    for (int i = 0; i < INPUTS; i++) {
        inputs[i] = log(power[i] + 1e-6) / 4;
        mean += inputs[i] / INPUTS;
    }
    for (int i = 0; i < INPUTS; i++)
        inputs[i] -= mean;
}

static void add_clip(const model *model, const double *inputs, int64_t label, sums *step) {
    double odds[CLASSES] = {0}, total = 0;
    int best = 0;
    for (int c = 0; c < CLASSES; c++) {
        for (int i = 0; i < INPUTS; i++)
            odds[c] += model->weights[c][i] * inputs[i];
        odds[c] = exp(odds[c]);
        total += odds[c];
        best = odds[c] > odds[best] ? c : best;
    }
    for (int c = 0; c < CLASSES; c++)
        for (int i = 0; i < INPUTS; i++)
            step->gradient[c][i] += (odds[c] / total - (c == label)) * inputs[i];
    step->loss -= log(odds[label] / total);
    step->right += best == label;
    step->clips++;
}

static void add_batch(const model *model, const collate_batch *batch, sums *step) {
    const collate_tensor *audio = collate_batch_get(batch, "audio");
    const int64_t *lengths = collate_batch_get(batch, "audio_lengths")->host;
    const int64_t *labels = collate_batch_get(batch, "label")->host;
    const bool *valid = collate_batch_get(batch, "record_valid")->host; /* false on a filler */
    for (int64_t row = 0; row < audio->shape[0]; row++) {
        double inputs[INPUTS];
        describe((const float *)audio->data + row * audio->shape[1], lengths[row], inputs);
        if (valid[row] && labels[row] >= 0 && labels[row] < CLASSES)
            add_clip(model, inputs, labels[row], step);
    }
}

/* The gradient is a sum, so the step grows with the root of the global batch. */
static void descend(model *model, const sums *step) {
    for (int c = 0; c < CLASSES && step->clips > 0; c++)
        for (int i = 0; i < INPUTS; i++)
            model->weights[c][i] -= 0.15 / sqrt(step->clips) * step->gradient[c][i];
}

static collate_status train_epoch(model *model, collate_loader *loader, collate_group *group,
                                  collate_error *error) {
    int64_t epoch = collate_loader_stats(loader)->epoch;
    double loss = 0, right = 0, clips = 0;
    collate_batch *batch;
    collate_status status;
    while ((status = collate_loader_next(loader, NULL, &batch, error)) == COLLATE_OK) {
        sums step = {0};
        add_batch(model, batch, &step);
        collate_batch_release(batch);
        status = collate_group_all_reduce(group, &step, sizeof step / sizeof(double),
                                          COLLATE_FLOAT64, COLLATE_SUM, NULL, error);
        if (status != COLLATE_OK)
            return status;
        descend(model, &step);
        loss += step.loss;
        right += step.right;
        clips += step.clips;
    }
    if (status != COLLATE_END)
        return status;
    collate_group_log(group, COLLATE_LOG_INFO,
                      "epoch %" PRId64 ": %.0f clips, loss %.3f, training accuracy %.3f", epoch,
                      clips, loss / clips, right / clips);
    return COLLATE_OK;
}

static collate_status train(collate_loader *loader, collate_group *group, collate_error *error) {
    const char *summary;
    collate_status status = collate_group_summary(group, &summary, error);
    if (status != COLLATE_OK)
        return status;
    collate_group_log(group, COLLATE_LOG_INFO, "%s", summary);
    model model = {0};
    status = collate_group_check_loader(group, loader, error);
    for (int epoch = 0; epoch < EPOCHS && status == COLLATE_OK; epoch++)
        status = train_epoch(&model, loader, group, error);
    if (status != COLLATE_OK)
        return status;

    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof model; i++)
        hash = hash * 1099511628211u + ((const unsigned char *)&model)[i];
    printf("rank %d has the weights %016" PRIx64 "\n", collate_group_member(group)->rank, hash);
    return collate_group_finish(group, error);
}

static collate_status open_loader(const char *path, collate_loader **loader, collate_error *error) {
    static const char *const settings[][2] = {{"batch_size", "8"},
                                              {"fields", "audio,label"},
                                              {"dtype", "label:int64"},
                                              {"device", "cpu"}};
    collate_options *options;
    collate_status status = collate_options_create(&options, error);
    for (size_t i = 0; i < sizeof settings / sizeof *settings && status == COLLATE_OK; i++)
        status = collate_options_set(options, settings[i][0], settings[i][1], error);
    if (status == COLLATE_OK)
        status = collate_loader_open(path, options, loader, error);
    collate_options_destroy(options);
    return status;
}

static void print_message(void *context, collate_log_level level, const char *message) {
    (void)context;
    fprintf(level == COLLATE_LOG_INFO ? stdout : stderr, "%s\n", message);
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s DATASET\n", argv[0]);
        return 2;
    }
    collate_log_set(print_message, NULL);
    collate_error error;
    collate_group *group;
    if (collate_group_open(NULL, NULL, &group, &error) != COLLATE_OK) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    collate_loader *loader = NULL;
    collate_status status = open_loader(argv[1], &loader, &error);
    if (status == COLLATE_OK)
        status = train(loader, group, &error);
    if (status != COLLATE_OK)
        collate_group_log(group, COLLATE_LOG_ERROR, "%s", error.message);
    collate_loader_close(loader);
    collate_group_close(group);
    return status == COLLATE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
