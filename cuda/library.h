/* NVIDIA's libraries, loaded on demand, so that only those who use one need to have it. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *title;          /* for messages: "cuFFT" */
    const char *package;        /* what pip calls it: "nvidia-cufft"; or NULL */
    const char *const *files;   /* its sonames, best first, and then NULL */
    const char *const *symbols; /* and then NULL */
} library_spec;

/* Fills `table`, a struct of function pointers in the order of the symbols. A copy that the process
 * already has, such as PyTorch's, comes first. The library is never unloaded. */
collate_status library_load(const library_spec *spec, void *table, collate_error *error);
