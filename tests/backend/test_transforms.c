/* One table of cases for what is computed. Every back end must agree with plain C, which the tests
 * in Python hold against the real tools. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/convert.h"
#include "base/machine.h"
#include "base/size.h"
#include "harness/harness.h"

enum { LONGEST = 70001, STORED_BINS = 13 };

/* The longest takes several of the emulator's chunks. Reflecting the shortest gives pure tones,
 * whose other bins are only rounding, so no case takes the logarithm of those. */
static const int64_t lengths[] = {4001, 0, 1, 2, 199, 400, 401, 12345, 561, 2731, LONGEST, 0};

static const char *const cases[] = {
    "fft_mag=true",
    "fft_mag=true layout=fft_mag:time_major dtype=fft_mag:bfloat16 pad_value=fft_mag:-1",
    "fft_mag=true layout=fft_mag:packed dtype=fft_mag:float64",
    "features=stft pad_value=feats:3 pad_to_multiple=feats:50",
    "features=stft n_fft=2 hop_length=97",
    "features=stft n_fft=3 hop_length=211 edges=symmetric preemphasis=0.9",
    "features=stft n_fft=251 win_length=100 hop_length=300 edges=zeros dither=0.01",
    "features=stft n_fft=16384 hop_length=9000 layout=feats:packed",
    "features=mel n_fft=512 win_length=400 hop_length=40 log=true n_mels=23 edges=zeros",
    "features=mel n_fft=600 layout=feats:time_major dtype=feats:float16",
    "features=kaldi_fbank dtype=feats:bfloat16 mask=feats",
    "features=kaldi_fbank edges=symmetric dither=1 normalize=global log=false input_scale=1",
    "features=kaldi_fbank normalize=utterance layout=feats:packed dtype=feats:float64",
    "features=whisper n_mels=5",
    "features=whisper n_mels=5 layout=feats:packed normalize=utterance",
    "features=nemo layout=feats:time_major pad_value=feats:-5 n_mels=31",
    "normalize=utterance pad_value=feats:7",
    "normalize=global layout=feats:time_major dtype=feats:float32 n_mels=13",
    "features=kaldi_fbank n_mels=40 time_masks=3 freq_masks=2 masked_value=-3 time_mask_width=9",
    "features=nemo n_mels=19 time_masks=2 freq_masks=1 time_warp=5 layout=feats:packed",
    "features=whisper n_mels=5 time_masks=2 freq_masks=1 freq_mask_width=2 time_warp=5",
    "fields=feats time_masks=2 freq_masks=2 freq_mask_width=4 time_warp=3 crop_seconds=0.57",
    "fields=audio speed=0.9,1,1.1 pad_value=audio:1",
    "fields=audio speed=0.5,0.937,1.25,2 crop_seconds=0.3 layout=audio:time_major mask=audio",
    "speed=0.9,1.1 features=stft n_fft=64 fft_mag=true dtype=audio:bfloat16 resident_bytes=all",
};

/* Noise, so that no bin is near silence. Each shard has another type, and so has each row. */
static const char *write_dataset(void) {
    static const collate_dtype types[] = {COLLATE_INT16, COLLATE_FLOAT32, COLLATE_FLOAT64,
                                          COLLATE_FLOAT16, COLLATE_BFLOAT16};
    static float noise[LONGEST];
    static double samples[LONGEST];
    const char *path = scratch("clips");
    collate_writer *writer;
    OK(collate_writer_open(path, options_from("shard_bytes=1"), &writer, &error));
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        collate_dtype type = types[i % COUNT_OF(types)];
        for (int64_t at = 0; at < LONGEST; at++)
            noise[at] = (float)(drand48() - 0.45);
        convert_elements(samples, type, noise, COLLATE_FLOAT32, lengths[i], true);
        collate_value values[] = {
            {"audio", type, 1, {lengths[i]}, samples, 16000},
            {"feats", COLLATE_FLOAT32, 2, {lengths[i] / 40, STORED_BINS}, noise, 0}};
        OK(collate_writer_add(writer, &(collate_record){NULL, values, 2}, &error));
    }
    OK(collate_writer_finish(writer, &error));
    collate_writer_close(writer);
    return path;
}

static const char *write_stats(int bins) {
    const char *path = scratch("stats.json");
    FILE *file = fopen(path, "w");
    cr_assert(file);
    for (int i = 0; i < 2 * bins; i++)
        fprintf(file, "%s%d",
                i == 0      ? "{\"mean\": ["
                : i == bins ? "], \"std\": ["
                            : ", ",
                1 + i % 7);
    cr_assert(fputs("]}", file) >= 0 && fclose(file) == 0);
    return path;
}

static collate_loader *open_case(const char *path, const char *test, const char *device,
                                 const char *cpu) {
    collate_options *options =
        options_from("%s device=%s batch_size=11 shuffle=false", test, device);
    if (strstr(test, "normalize=global"))
        OK(collate_options_set(options, "normalize_stats",
                               write_stats(strstr(test, "features=") ? 80 : STORED_BINS), &error));
    setenv("COLLATE_CPU", cpu, true);
    return open_loader(path, options);
}

static double *read_doubles(const collate_tensor *tensor, int64_t count) {
    double *raw = calloc((size_t)count + 1, sizeof *raw), *values = calloc((size_t)count + 1, 8);
    cr_assert(raw && values);
    OK(collate_tensor_read(tensor, 0, count, raw, &error));
    convert_elements(values, COLLATE_FLOAT64, raw, tensor->dtype, count, false);
    free(raw);
    return values;
}

static void compare_tensor(const char *test, const collate_tensor *got,
                           const collate_tensor *wanted) {
    cr_assert(got && got->dtype == wanted->dtype && got->ndim == wanted->ndim &&
                  memcmp(got->shape, wanted->shape, (size_t)got->ndim * 8) == 0,
              "%s: the shape of %s", test, wanted->name);
    int64_t count = size_product(got->shape, got->ndim);
    double *ours = read_doubles(got, count), *plain = read_doubles(wanted, count);
    double bound = !dtype_is_float(got->dtype) ? 0 : dtype_size(got->dtype) == 2 ? 8e-3 : 1e-3;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(ours[i] - plain[i]) <= bound * fmax(fabs(plain[i]), 1)))
            cr_assert_fail("%s: %s[%d] is %g, not %g", test, got->name, (int)i, ours[i], plain[i]);
    free(ours);
    free(plain);
}

/* The second batch holds only an empty clip. */
static void run_cases(const char *device, const char *cpu) {
    const char *path = write_dataset();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        collate_loader *plain = open_case(path, cases[i], "cpu", "plain");
        collate_loader *other = open_case(path, cases[i], device, cpu);
        for (int step = 0; step < 2; step++) {
            collate_batch *wanted = next_batch(plain, NULL), *got = next_batch(other, NULL);
            const collate_tensor *tensor;
            for (size_t at = 0; (tensor = collate_batch_at(wanted, at)); at++)
                if (tensor->dtype != COLLATE_TEXT)
                    compare_tensor(cases[i], collate_batch_get(got, tensor->name), tensor);
            collate_batch_release(wanted);
            collate_batch_release(got);
        }
        collate_loader_close(plain);
        collate_loader_close(other);
    }
}

Test(transforms, avx2_matches_plain_c) {
    if (!machine_has_avx2())
        cr_skip_test("this processor has no AVX2");
    run_cases("cpu", "avx2");
}

Test(transforms, avx512_matches_plain_c) {
    if (!machine_has_avx512())
        cr_skip_test("this processor has no AVX-512");
    run_cases("cpu", "");
}

Test(transforms, cuda_matches_plain_c, .init = need_cuda) {
    run_cases("cuda", "");
}
