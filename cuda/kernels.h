/* The kernels of the ops that have instances; instance.c strings them together. */
#pragma once

#include <cuda_runtime_api.h>

#include "backend/gains.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { PEAK_SLICES = 8, TERM_SLICES = 8, ENERGY_SLICES = 16, MOST_SPECTRUM_SLOTS = 64 };

/* What every kernel is told. All its pointers are the device's. */
typedef struct {
    op_call op;
    const char *stage;
    const pad_row *rows;
    const clip_row *clips;
    spectrogram gram;
    frame_edits steps;
    float2 *points;      /* the FFTs' values: a chunk of frames, or the slots of a group */
    const float2 *roots; /* exp(-2 pi i k / n_fft) */
    /* For edits that need whole records: */
    float *frames;  /* all that are computed, or NULL if they are stored */
    float *peaks;   /* [row][PEAK_SLICES] */
    float *moments; /* [row], each as in `steps` */
    /* For the ops that write no tensor: */
    int term_count;
    summing sum;
    gathering gather;
    bool shifts_to_peak;
    term_totals *totals;              /* [row][term][TERM_SLICES] */
    struct response_facts *responses; /* [row][channel] */
} op_job;

/* Frames are numbered through the batch; a chunk is `count` of them from `first` on. */
cudaError_t frames_launch(const op_job *job, int64_t first, int count, cudaStream_t stream);
/* Writes the output, and with `pads` its padding; or only `frames`, if the job has them. */
cudaError_t bins_launch(const op_job *job, int64_t first, int count, bool pads,
                        cudaStream_t stream);
cudaError_t edits_launch(const op_job *job, cudaStream_t stream);

/* Rows whose spectra go through one plan. Slot i has its signal at points[i * size], and its filter
 * `filters_at` further on. */
typedef struct {
    int size, count;
    int64_t filters_at;
    int rows[MOST_SPECTRUM_SLOTS];
} spectrum_group;

typedef enum { SPECTRUM_CHIRP, SPECTRUM_MAGNITUDE } spectrum_step;

cudaError_t spectrum_launch(const op_job *job, const spectrum_group *group, spectrum_step step,
                            cudaStream_t stream);

typedef struct response_facts {
    double energy;
    int64_t shift;
    double2 energies[ENERGY_SLICES]; /* of the clip, and of what the convolution made of it */
} response_facts;

/* Two stretches of a channel, each of the FFT's size less the overlap that the response needs. */
typedef struct {
    int row, channel, pair;
} convolve_slot;

typedef struct {
    int size, count;
    int64_t filters_at;
    convolve_slot slots[MOST_SPECTRUM_SLOTS];
} convolve_group;

typedef enum { CONVOLVE_LOAD, CONVOLVE_STORE } convolve_step;

cudaError_t responses_launch(const op_job *job, cudaStream_t stream);
cudaError_t convolve_launch(const op_job *job, const convolve_group *group, convolve_step step,
                            cudaStream_t stream);
/* The conjugate of each of `count` signals times its filter, scaled for the next FFT. */
cudaError_t multiply_launch(float2 *signals, int64_t filters_at, int size, int count,
                            cudaStream_t stream);
cudaError_t rescale_launch(const op_job *job, cudaStream_t stream);

cudaError_t sum_launch(const op_job *job, cudaStream_t stream);
cudaError_t gather_launch(const op_job *job, cudaStream_t stream);

/* `all` is the host's, and `ratios` and `weights` are the device's copies of its own. */
cudaError_t resample_launch(const op_job *job, const resampling *all, const resampler *ratios,
                            const float *weights, cudaStream_t stream);

/* See pad_load. */
cudaError_t frames_load(const spectrogram *gram);
cudaError_t bins_load(void);
cudaError_t edits_load(void);
cudaError_t spectrum_load(void);
cudaError_t resample_load(void);
cudaError_t sum_load(void);
cudaError_t convolve_load(void);
cudaError_t gather_load(void);

#ifdef __cplusplus
}
#endif
