/* Trains a classifier of spoken digits from libcollate's batches: softmax regression on the
 * energy in 16 bands over 4 stretches of each clip. The model is plain C, so it asks for the CPU.
 *
 *   collate-convert data/sample.tsv -o digits
 *   train-digits digits
 */
#include <collate.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CLASSES = 10, BANDS = 16, STRETCHES = 4, FRAME = 40, INPUTS = BANDS * STRETCHES, EPOCHS = 20 };

typedef struct {
    double weights[CLASSES][INPUTS];
    double loss;
    int right, seen;
} model;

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

static void learn(model *model, const double *inputs, int64_t label) {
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
            model->weights[c][i] += 0.05 * ((c == label) - odds[c] / total) * inputs[i];
    model->loss -= log(odds[label] / total);
    model->right += best == label;
    model->seen++;
}

static void train_step(model *model, const collate_batch *batch) {
    const collate_tensor *audio = collate_batch_get(batch, "audio");
    const int64_t *lengths = collate_batch_get(batch, "audio_lengths")->host;
    const int64_t *labels = collate_batch_get(batch, "label")->host;
    for (int64_t row = 0; row < audio->shape[0]; row++) {
        double inputs[INPUTS];
        describe((const float *)audio->data + row * audio->shape[1], lengths[row], inputs);
        if (labels[row] >= 0 && labels[row] < CLASSES)
            learn(model, inputs, labels[row]);
    }
}

static collate_status train(collate_loader *loader, collate_error *error) {
    model model = {0};
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        collate_batch *batch;
        collate_status status;
        while ((status = collate_loader_next(loader, NULL, &batch, error)) == COLLATE_OK) {
            train_step(&model, batch);
            collate_batch_release(batch);
        }
        if (status != COLLATE_END)
            return status;
        printf("epoch %d: loss %.3f, training accuracy %.3f\n", epoch, model.loss / model.seen,
               (double)model.right / model.seen);
        model.loss = model.right = model.seen = 0;
    }
    return COLLATE_OK;
}

static collate_status open_loader(const char *path, collate_loader **loader, collate_error *error) {
    static const char *const settings[][2] = {
        {"batch_size", "16"}, {"fields", "audio,label"}, {"dtype", "label:int64"}, {"device", "cpu"}};
    collate_options *options;
    collate_status status = collate_options_create(&options, error);
    for (size_t i = 0; i < sizeof settings / sizeof *settings && status == COLLATE_OK; i++)
        status = collate_options_set(options, settings[i][0], settings[i][1], error);
    if (status == COLLATE_OK)
        status = collate_loader_open(path, options, loader, error);
    collate_options_destroy(options);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s DATASET\n", argv[0]);
        return 2;
    }
    collate_error error;
    collate_loader *loader = NULL;
    collate_status status = open_loader(argv[1], &loader, &error);
    if (status == COLLATE_OK)
        status = train(loader, &error);
    collate_loader_close(loader);
    if (status != COLLATE_OK)
        fprintf(stderr, "%s\n", error.message);
    return status == COLLATE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
