/* What this process may use of the machine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* AVX2 with F16C. COLLATE_CPU=plain in the environment turns it off. */
bool machine_has_avx2(void);
/* COLLATE_CPU=avx2 turns it off too. */
bool machine_has_avx512(void);
/* False on Skylake's server cores and their successors of the same design, where a core fills lines
 * that it has prefetched a quarter faster. COLLATE_CPU=avx2 makes it true, so that both are tested.
 */
bool machine_streams_fast(void);
/* In a process's affinity mask; 0 is this one. */
int machine_cores_of(pid_t process);
/* These three heed this process's affinity mask and the limits of its control groups. */
int machine_share_of_cores(int cores, int sharers);
int machine_cores(void);
int64_t machine_memory(void);
/* Monotonic. */
double machine_seconds(void);
