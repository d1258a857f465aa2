/* Defines the table that LANES_TABLE names, for the processor that the including file is for. */
#pragma once

#include "cpu/lanes/frames.h"
#include "cpu/lanes/noise.h"
#include "cpu/lanes/resample.h"
#include "cpu/lanes/runs.h"
#include "cpu/lanes/spectrum.h"

const cpu_lanes LANES_TABLE = {.lanes = LANES,
                               .frames = make_frames,
                               .spectrum = make_spectrum,
                               .convolve = convolve,
                               .total = total_values,
                               .add_term = add_term,
                               .add_noise = add_noise,
                               .emphasise = emphasise,
                               .limit_range = limit_range,
                               .moments = measure_moments,
                               .normalize = normalize,
                               .resample = resample};
