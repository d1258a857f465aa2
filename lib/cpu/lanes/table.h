/* Defines the table that LANES_TABLE names, for the processor that the including file is for. */
#pragma once

#include "cpu/lanes/frames.h"
#include "cpu/lanes/runs.h"
#include "cpu/lanes/spectrum.h"

const cpu_lanes LANES_TABLE = {LANES,       make_frames,     make_spectrum, add_noise, emphasise,
                               limit_range, measure_moments, normalize,     resample};
