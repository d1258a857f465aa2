/* The library's own threads. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* The thread blocks signals, so that the program's handlers run on its own threads. */
collate_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                            collate_error *error);
