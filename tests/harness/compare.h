#pragma once

#include <stdio.h>

#include "harness/harness.h"

/* Both batches must have the same shapes and integers, and finite floats that differ by at most
 * `bound`, times their size if that is more than 1. Short floats may also round the other way. */
void assert_batches_agree(const char *test, const collate_batch *got, const collate_batch *wanted,
                          double bound);

/* The same comparison between two processes, which go through the same batches. */
void save_batch(const char *test, const collate_batch *batch, FILE *file);
void assert_batch_is_as_saved(const char *test, const collate_batch *got, FILE *file, double bound);
