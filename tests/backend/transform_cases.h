/* One table of cases for what is computed. Every back end must agree with plain C, which the tests
 * in Python hold against the real tools. */
#pragma once

#include "harness/harness.h"

typedef struct {
    const char *path, *options;
    int steps;
    double bound; /* for assert_batches_agree */
} transform_case;

typedef void case_runner(const transform_case *test, void *context);

/* Each writes the datasets of its cases, and hands the cases to `run` in a fixed order. */
void run_option_cases(case_runner *run, void *context);
void run_audio_cases(case_runner *run, void *context);
void run_frame_cases(case_runner *run, void *context);

/* `cpu` is a value of COLLATE_CPU. */
collate_loader *open_case(const transform_case *test, const char *device, const char *cpu);
bool transform_has_case(const char *type);
