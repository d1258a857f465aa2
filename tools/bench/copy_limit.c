/* The machine's copy limit: threads that do nothing but fill the loader's batches from the mapped
 * files into one reused buffer on huge pages, with whichever kind of store is fastest. It shares no
 * code with the library. Values do not matter, so a record is read from about where it lies. */
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/size.h"
#include "bench/bench.h"

enum { LINE = 64, HUGE_PAGE = 2 << 20, PASSES = 5, MOST_THREADS = 1024 };

typedef enum { STORE_PLAIN, STORE_PREFETCHED, STORE_STREAMING, STORE_KINDS } store_kind;

typedef struct {
    const trace *trace;
    buffer files; /* file_map */
    int64_t file_bytes;
    char *out;
    store_kind store;
    bool vectors;
    _Atomic int64_t next;
} copier;

static void fill_plain(char *into, const char *source, int64_t data, int64_t span, bool widen) {
    for (int64_t i = 0; widen && i < data / 4; i++)
        ((float *)into)[i] = (float)((const int16_t *)source)[i] / 32768;
    if (!widen)
        memcpy(into, source, (size_t)data);
    memset(into + data, 0, (size_t)(span - data));
}

#ifdef __x86_64__
#include <immintrin.h>

__attribute__((target("avx2"))) static void fill_avx2(char *into, const char *source, int64_t data,
                                                      int64_t span, bool widen, store_kind store) {
    for (int64_t at = 0; at < span; at += 32) {
        __m256 value = _mm256_setzero_ps();
        if (at < data) {
            const char *from = source + (widen ? at / 2 : at);
            _mm_prefetch((const char *)((uintptr_t)from + 1024), _MM_HINT_T0);
            if (widen) {
                __m256i whole = _mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
                value = _mm256_mul_ps(_mm256_cvtepi32_ps(whole), _mm256_set1_ps(1.0f / 32768));
            } else {
                value = _mm256_loadu_ps((const void *)from);
            }
        }
        if (store == STORE_PREFETCHED)
            _mm_prefetch((const char *)((uintptr_t)(into + at) + 1024), _MM_HINT_T0);
        if (store == STORE_STREAMING)
            _mm256_stream_ps((float *)(into + at), value);
        else
            _mm256_store_ps((float *)(into + at), value);
    }
}
#endif

/* Rows are moved onto whole lines, which favours the limit. */
static void fill_row(const copier *copier, const trace_row *row) {
    const file_map *file = BUFFER_ITEMS(copier->files, file_map);
    int64_t position = copier->file_bytes / copier->trace->dataset_records * row->record;
    for (; position >= file->bytes; file++)
        position -= file->bytes;
    bool widen = row->stored_size == 2 && row->output_size == 4;
    int64_t begin = row->begin / LINE * LINE, span = (row->begin + row->span) / LINE * LINE - begin;
    int64_t data =
        size_min(size_min(row->count * row->output_size, span), file->bytes) / LINE * LINE;
    const char *source = file->data + size_min(position, file->bytes - data) / LINE * LINE;
#ifdef __x86_64__
    if (copier->vectors) {
        fill_avx2(copier->out + begin, source, data, span, widen, copier->store);
        return;
    }
#endif
    fill_plain(copier->out + begin, source, data, span, widen);
}

static void *fill_rows(void *argument) {
    copier *copier = argument;
    const trace_row *rows = BUFFER_ITEMS(copier->trace->rows, trace_row);
    for (int64_t i; (i = copier->next++) < BUFFER_COUNT(copier->trace->rows, trace_row);)
        fill_row(copier, &rows[i]);
    return NULL;
}

static collate_status run_pass(copier *copier, int count, double *limit, collate_error *error) {
    pthread_t threads[MOST_THREADS];
    int started = 0, code = 0;
    copier->next = 0;
    double start = machine_seconds();
    while (started < size_min(count, MOST_THREADS) && code == 0) {
        code = pthread_create(&threads[started], NULL, fill_rows, copier);
        started += code == 0;
    }
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    *limit = fmax(*limit, (double)copier->trace->records / (machine_seconds() - start));
    errno = code;
    return code ? FAIL_ERRNO(error, "cannot start a thread") : COLLATE_OK;
}

static collate_status map_file(copier *copier, const char *path, collate_error *error) {
    TRY(buffer_reserve(&copier->files, sizeof(file_map), error));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, "%s", path);
    file_map map;
    collate_status status = file_map_open(fd, &map, error);
    close(fd);
    TRY(status);
    copier->file_bytes += map.bytes;
    return buffer_append(&copier->files, &map, sizeof map, error);
}

/* A dataset's shards, or else the one file that `path` is. */
static collate_status map_files(copier *copier, const char *path, collate_error *error) {
    for (int shard = 0;; shard++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s/shard-%05d.h5", path, shard);
        if (access(name, F_OK) != 0)
            return shard > 0 ? COLLATE_OK : map_file(copier, path, error);
        TRY(map_file(copier, name, error));
    }
}

collate_status copy_limit_measure(const char *path, const trace *trace, int threads, double *limit,
                                  collate_error *error) {
    copier copier = {.trace = trace, .vectors = machine_has_avx2()};
    size_t bytes = (size_t)size_round_up(trace->batch_bytes + 1, HUGE_PAGE);
    copier.out = aligned_alloc(HUGE_PAGE, bytes);
    if (!copier.out)
        return FAIL_MEMORY(error);
    madvise(copier.out, bytes, MADV_HUGEPAGE);
    collate_status status = map_files(&copier, path, error);
    *limit = 0;
    for (int pass = 0; pass < STORE_KINDS * PASSES && status == COLLATE_OK; pass++) {
        copier.store = (store_kind)(pass / PASSES);
        status = run_pass(&copier, threads, limit, error);
    }
    for (int64_t i = 0; i < BUFFER_COUNT(copier.files, file_map); i++)
        file_map_close(&BUFFER_ITEMS(copier.files, file_map)[i]);
    buffer_free(&copier.files);
    free(copier.out);
    return status;
}
