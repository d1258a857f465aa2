/* The library's own threads. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* The thread blocks signals, so that the program's handlers run on its own threads. */
collate_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                            collate_error *error);

/* A read that takes this long, once its thread was told to stop, is taken to have stalled. */
enum { STALLED_SECONDS = 1 };

/* False if the thread is still running after STALLED_SECONDS. */
bool thread_join_soon(pthread_t thread);
