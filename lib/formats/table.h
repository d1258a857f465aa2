/* The formats that are read in place. */
#pragma once

#include "dataset/dataset.h"

/* For dataset_open. */
extern const source_type *const source_types[];
