/* Memory for what grows with the number of records. It is a map of nameless files, whose pages a
 * thread keeps giving back to the kernel, so it takes disk and page cache but hardly any RAM. */
#pragma once

#include "base/error.h"

typedef struct spool spool;

/* Less than this is not worth a file. */
enum { SPOOL_LEAST_BYTES = 4 << 20 };

/* Nothing is made in `folder` before the first spool_resize. */
collate_status spool_create(const char *folder, spool **spool, collate_error *error);
/* Frees all of its own memory too. */
void spool_destroy(spool *spool);

/* Grows `*memory`, which may move, or makes new memory for NULL. A full disk is an error here. */
collate_status spool_resize(spool *spool, char **memory, int64_t bytes, collate_error *error);
/* Repeats the latest failure of that, for a caller who could not pass it on. No thread may resize.
 */
collate_status spool_check(const spool *spool, collate_error *error);
/* Says that the memory will not grow again, which saves a file descriptor. */
void spool_settle(spool *spool, const char *memory);
/* Has the pages of the caller's read-only map of a file given back too, until it is released. */
collate_status spool_watch(spool *spool, const char *map, int64_t bytes, collate_error *error);
void spool_release(spool *spool, const char *memory);
