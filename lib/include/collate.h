/* libcollate: variable-length records on disk to padded batches on the device.
 *
 * Rules that hold throughout:
 * - A call that can fail returns a status and, on failure, fills `error` (which may be NULL).
 *   After a failure there is nothing to free, and an output handle is NULL.
 * - Arguments are borrowed for the length of the call. Closing or releasing NULL does nothing.
 * - Calls on one handle must not overlap, unless its comment says that they may.
 * - Structs that the library hands out by pointer may gain members at their end.
 */
#ifndef COLLATE_H
#define COLLATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COLLATE_VERSION "0.2.0"
#define COLLATE_API __attribute__((visibility("default")))
#define COLLATE_CHECKED COLLATE_API __attribute__((warn_unused_result))

/* The version of the library that is loaded, which may be newer than COLLATE_VERSION. */
COLLATE_API const char *collate_version(void);

/* ---- Errors and messages ------------------------------------------------------------------ */

/* Failures are negative. */
typedef enum collate_status {
    COLLATE_OK = 0,
    COLLATE_END = 1,              /* the epoch is over */
    COLLATE_TIMEOUT = 2,          /* no batch yet; call again */
    COLLATE_ERROR_ARGUMENT = -1,  /* a wrong option or argument */
    COLLATE_ERROR_NOT_FOUND = -2, /* a file that does not exist */
    COLLATE_ERROR_EXISTS = -3,    /* an output folder that is not empty */
    COLLATE_ERROR_IO = -4,        /* any other failure of the operating system */
    COLLATE_ERROR_DATA = -5,      /* a damaged or unreadable file */
    COLLATE_ERROR_RECORD = -6,    /* a record that was refused; the handle is still usable */
    COLLATE_ERROR_MEMORY = -7,
    COLLATE_ERROR_DEVICE = -8,    /* no usable GPU, or a CUDA failure */
    COLLATE_ERROR_STATE = -9,     /* a call that the handle cannot take now, as after fork */
    COLLATE_ERROR_GROUP = -10,    /* a rank is missing, has failed or disagrees */
    COLLATE_ERROR_CANCELLED = -11 /* for a callback to stop the call that runs it */
} collate_status;

typedef struct collate_error {
    collate_status status;
    char message[1020]; /* the cause and any remedy, with control characters escaped */
} collate_error;

typedef enum collate_log_level {
    COLLATE_LOG_INFO,
    COLLATE_LOG_WARNING,
    COLLATE_LOG_ERROR /* only from collate_group_log */
} collate_log_level;
typedef void (*collate_log_fn)(void *context, collate_log_level level, const char *message);

/* Sends the process's messages to `log`; with NULL, the default, they are dropped.
 * `log` runs only on a thread that is inside a call to the library. */
COLLATE_API void collate_log_set(collate_log_fn log, void *context);

typedef bool (*collate_cancel_fn)(void *context);
/* For the calling thread only. While it opens, reads or verifies a dataset at a URL, `cancel` is
 * asked some twenty times a second, and true ends the call with COLLATE_ERROR_CANCELLED. NULL, the
 * default, never does. For batches there is collate_loader_wait. */
COLLATE_API void collate_cancel_set(collate_cancel_fn cancel, void *context);

/* ---- Element types ------------------------------------------------------------------------ */

typedef enum collate_dtype {
    COLLATE_BOOL, /* one byte, 0 or 1 */
    COLLATE_INT8,
    COLLATE_INT16,
    COLLATE_INT32,
    COLLATE_INT64,
    COLLATE_UINT8,
    COLLATE_UINT16,
    COLLATE_UINT32,
    COLLATE_UINT64,
    COLLATE_FLOAT16,
    COLLATE_BFLOAT16,
    COLLATE_FLOAT32,
    COLLATE_FLOAT64,
    COLLATE_TEXT /* UTF-8 that ends with a zero byte */
} collate_dtype;

#define COLLATE_MAX_DIMS 8 /* of a batch's tensor; a record's value has at most one fewer */

/* NumPy's name for the type, or "text"; NULL if there is no such type. */
COLLATE_API const char *collate_dtype_name(collate_dtype dtype);
/* Bytes per element; 0 for text. */
COLLATE_API size_t collate_dtype_size(collate_dtype dtype);

/* ---- Options (listed in docs/options.md) -------------------------------------------------- */

typedef struct collate_options collate_options;

COLLATE_CHECKED collate_status collate_options_create(collate_options **options,
                                                      collate_error *error);
/* A later value replaces an earlier one; a per-field option ("FIELD:VALUE") replaces only that
 * field's, and "" all of them. "config" reads a JSON object of options, and options set directly
 * win over it. */
COLLATE_CHECKED collate_status collate_options_set(collate_options *options, const char *name,
                                                   const char *value, collate_error *error);
/* The option `subset`, as the positions of records. They are copied. */
COLLATE_CHECKED collate_status collate_options_set_subset(collate_options *options,
                                                          const int64_t *records, size_t count,
                                                          collate_error *error);
/* The last value that an option took, directly or from a config file, spelled as for
 * collate_options_set; NULL if it took none. It is valid until the options change. */
COLLATE_API const char *collate_options_get(const collate_options *options, const char *name);
COLLATE_API void collate_options_destroy(collate_options *options);

/* Who reads an option. The others ignore it, so one set of options can serve them all. */
enum {
    COLLATE_FOR_LOADER = 1,
    COLLATE_FOR_COLLATOR = 2,
    COLLATE_FOR_DATASET = 4,
    COLLATE_FOR_WRITER = 8,
    COLLATE_FOR_GROUP = 16,
    COLLATE_FOR_CONVERTER = 32
};

typedef struct collate_option {
    const char *name;
    const char *topic;
    /* "bool", "integer", "number", "bytes", "text", "list", "a|b|c", "transforms" (a JSON list),
     * or "texts", of which each collate_options_set adds one */
    const char *type;
    const char *default_value; /* NULL where `help` says what happens without it */
    const char *help;
    bool per_field;
    unsigned readers; /* COLLATE_FOR_* */
} collate_option;

/* Walks the option table; NULL past its end. */
COLLATE_API const collate_option *collate_option_at(size_t position);

/* Walks the types that the option `transforms` takes, and the keys of each; NULL past the last of
 * either. Key 0 is "type": its default is the type's name, and its help says what it does. A key's
 * `type` can also be "range", "numbers", "path", or a number or words, as in "number|mean". */
COLLATE_API const collate_option *collate_transform_key_at(size_t type, size_t key);

/* ---- Records ------------------------------------------------------------------------------ */

/* A number (ndim 0), text (ndim 0), or an array whose first axis varies between records. */
typedef struct collate_value {
    const char *name; /* nested names are joined with dots */
    collate_dtype dtype;
    int ndim;
    int64_t shape[COLLATE_MAX_DIMS];
    const void *data; /* row-major, in the machine's byte order, at any alignment */
    int sample_rate;  /* of audio, in Hz; 0 if unknown */
} collate_value;

typedef struct collate_record {
    const char *key; /* NULL stands for the record's position */
    const collate_value *values;
    size_t value_count;
} collate_record;

/* ---- Batches ------------------------------------------------------------------------------ */

#define COLLATE_CPU (-1) /* as a device; CUDA devices count from 0 */

/* A cudaStream_t of the batch's device. NULL is its default stream. Ignored on the CPU. */
typedef void *collate_stream;
/* Makes no stream wait. Name one later with collate_tensor_use_stream. */
#define COLLATE_NO_STREAM ((collate_stream)(intptr_t)-1)

typedef struct collate_tensor {
    const char *name;
    collate_dtype dtype;
    int ndim;
    int64_t shape[COLLATE_MAX_DIMS];
    void *data;       /* dense and row-major, on `device`; for text, `const char *[B]` */
    const void *host; /* the same values, readable at once; NULL for an array on a GPU */
    int device;
} collate_tensor;

/* Valid until it is released, even after its loader or collator is closed.
 * Calls on batches and tensors may come from any thread and may overlap. */
typedef struct collate_batch collate_batch;

/* NULL if the batch has no tensor of that name. */
COLLATE_API const collate_tensor *collate_batch_get(const collate_batch *batch, const char *name);
/* Walks the tensors; NULL past the last. */
COLLATE_API const collate_tensor *collate_batch_at(const collate_batch *batch, size_t position);
/* The memory is reused once the work queued so far has finished on every stream that was named for
 * it. Those streams must still exist; one that is being captured must outlive the loader and its
 * batches. It does not wait, except to free device memory once the loader is closed. */
COLLATE_API void collate_batch_release(collate_batch *batch);

/* Keeps one tensor valid after its batch is released, without the batch's other arrays. */
COLLATE_API void collate_tensor_retain(const collate_tensor *tensor);
COLLATE_API void collate_tensor_release(const collate_tensor *tensor);
/* Makes a further stream wait for the tensor, and the tensor's reuse wait for that stream. */
COLLATE_CHECKED collate_status collate_tensor_use_stream(const collate_tensor *tensor,
                                                         collate_stream stream,
                                                         collate_error *error);
/* Copies `count` elements from `first` on into host memory, waiting until they are there. */
COLLATE_CHECKED collate_status collate_tensor_read(const collate_tensor *tensor, int64_t first,
                                                   int64_t count, void *into, collate_error *error);

/* ---- The loader --------------------------------------------------------------------------- */

typedef struct collate_loader collate_loader;

/* Allocates its buffers and starts reading ahead. Here and below, `options` may be NULL, and `path`
 * may name several datasets: a comma-separated list, whose entries may be globs. An entry
 * can also be a URL, or clips or a manifest, which are indexed first; see docs/storage.md. */
COLLATE_CHECKED collate_status collate_loader_open(const char *path, const collate_options *options,
                                                   collate_loader **loader, collate_error *error);
/* Hands over the next batch, for work queued on `stream` from now on.
 * COLLATE_END closes an epoch, and the next call starts the next one.
 * A batch that could not be read fails at its turn, and again on each call until a seek. */
COLLATE_CHECKED collate_status collate_loader_next(collate_loader *loader, collate_stream stream,
                                                   collate_batch **batch, collate_error *error);
/* COLLATE_OK once collate_loader_next would not wait, or COLLATE_TIMEOUT after `seconds`. */
COLLATE_CHECKED collate_status collate_loader_wait(collate_loader *loader, double seconds,
                                                   collate_error *error);
/* Makes (epoch, step) the next batch. Seeking to where the loader is keeps what was read ahead. */
COLLATE_CHECKED collate_status collate_loader_seek(collate_loader *loader, int64_t epoch,
                                                   int64_t step, collate_error *error);
/* Gives this rank its own batches for one epoch, and goes to that epoch's start. `records` has
 * their positions, one batch after another, and `sizes` the rows of each of the `count` batches.
 * Both are copied. After the restore of a state from among such batches, give them all again: the
 * loader then stays at that step. A count of 0 gives the epoch back to the options. After a refusal
 * it is where it was. */
COLLATE_CHECKED collate_status collate_loader_set_batches(collate_loader *loader, int64_t epoch,
                                                          const int64_t *records,
                                                          const int64_t *sizes, size_t count,
                                                          collate_error *error);

/* The place after the last batch that was handed over, as JSON, which the caller frees with free().
 * It is the same on every rank. */
COLLATE_CHECKED collate_status collate_loader_state(collate_loader *loader, char **state,
                                                    collate_error *error);
/* Goes on from a state, which may be from another world size, batch size or budget. After a refusal
 * the loader is where it was. The option `resume` does the same before anything is read ahead. */
COLLATE_CHECKED collate_status collate_loader_restore(collate_loader *loader, const char *state,
                                                      collate_error *error);

/* Walks a bucket's arrays and masks, which have no data; NULL past the last one or the last bucket.
 * Each has the largest shape that it can have there: with static_shapes, the only one. */
COLLATE_API const collate_tensor *collate_loader_shape(const collate_loader *loader, size_t bucket,
                                                       size_t position);

typedef struct collate_stats {
    int64_t epoch, step; /* of the next batch */
    int64_t steps;       /* that this rank has in that epoch */
    int rank, world_size, device, workers;
    int64_t ring_bytes; /* allocated at open, on the host and the device together */
    /* Totals over the batches that were handed over: */
    int64_t batches, records;
    int64_t stored_bytes;  /* of arrays, as they are stored */
    int64_t output_bytes;  /* of arrays, as they were delivered */
    int64_t padding_bytes; /* the part of output_bytes that is padding */
    double audio_seconds;
    double wait_seconds;         /* spent waiting for workers */
    int64_t too_short, too_long; /* records that min_seconds and its kin leave out */
    /* More totals over the batches: */
    int64_t read_bytes;       /* from files */
    int64_t copied_bytes;     /* to the device, with the tables that describe a batch */
    int64_t resident_hits;    /* records that were resident */
    double resident_hit_rate; /* their share */
    int64_t skipped;          /* records that on_bad_record=skip replaced */
    /* How far the option resident_bytes had got at the last batch or collate_loader_stats: */
    int64_t resident_bytes;
    bool resident_done; /* no more will be loaded */
    int64_t not_chosen; /* records that subset, split or a weight of 0 leave out */
} collate_stats;

/* Owned by the loader, which keeps it up to date until it is closed. */
COLLATE_API const collate_stats *collate_loader_stats(const collate_loader *loader);
/* Equal on ranks that read the same dataset by the same plan. It may change between versions. */
COLLATE_API uint64_t collate_loader_fingerprint(const collate_loader *loader);
/* It gives up waiting for a read that has stalled, and then frees the loader in the background. */
COLLATE_API void collate_loader_close(collate_loader *loader);

/* Works out an epoch on `world_size` ranks (default 1) with no device and no audio read: its steps,
 * padding, balance and memory, as the JSON of docs/planning.md. The caller frees it with free(). */
COLLATE_CHECKED collate_status collate_plan_describe(const char *path,
                                                     const collate_options *options, char **json,
                                                     collate_error *error);

/* Measures the bytes a second that a CUDA device takes from pinned memory: a loader's ceiling. */
COLLATE_CHECKED collate_status collate_device_upload_rate(int device, double *rate,
                                                          collate_error *error);

/* ---- The collator: batches from records in memory ----------------------------------------- */

typedef struct collate_collator collate_collator;

/* Its device is the CPU unless the options name one. */
COLLATE_CHECKED collate_status collate_collator_open(const collate_options *options,
                                                     collate_collator **collator,
                                                     collate_error *error);
/* Works on the caller's thread. `record_index` gives each row's position in `records`. */
COLLATE_CHECKED collate_status collate_collator_run(collate_collator *collator,
                                                    const collate_record *records, size_t count,
                                                    collate_stream stream, collate_batch **batch,
                                                    collate_error *error);
COLLATE_API void collate_collator_close(collate_collator *collator);

/* ---- Datasets: random access -------------------------------------------------------------- */

typedef struct collate_field {
    const char *name;
    collate_dtype dtype;             /* as stored; where records differ, NumPy's promotion */
    int ndim;                        /* of one record's value */
    int64_t shape[COLLATE_MAX_DIMS]; /* shape[0] is the longest length; in bytes for text */
    int64_t total_length;            /* over all records */
    bool is_audio;                   /* int16 stands for value / 32768 */
    int sample_rate;                 /* 0 if unknown */
    const char *const *classes;      /* the name of each id, for a field of class ids */
    size_t class_count;
    bool has_rate; /* the option field_rate has said, when writing or at open: */
    double rate;   /* its rows a second, or 0 if it does not run along time */
} collate_field;

typedef struct collate_summary {
    int64_t records, shards, bytes;
    int format_version;
    int64_t skipped;         /* records that on_bad_record=skip left out at open */
    bool uses_libhdf5;       /* to read records, and not only at open */
    const char *audio_field; /* the name of the main audio field, or NULL */
    const char *codec;       /* the option that it was written with */
} collate_summary;

/* Calls on a dataset may overlap, and it keeps working after fork. */
typedef struct collate_dataset collate_dataset;

COLLATE_CHECKED collate_status collate_dataset_open(const char *path,
                                                    const collate_options *options,
                                                    collate_dataset **dataset,
                                                    collate_error *error);
COLLATE_API const collate_summary *collate_dataset_summary(const collate_dataset *dataset);
/* Walks the fields; NULL past the last. */
COLLATE_API const collate_field *collate_dataset_field(const collate_dataset *dataset,
                                                       size_t position);
/* The same for the fields that a loader delivers, with their types and rates after its transforms.
 * Their lengths are upper bounds. The loader owns them. */
COLLATE_API const collate_field *collate_loader_field(const collate_loader *loader,
                                                      size_t position);
/* NULL if there is no such record, or the index has turned out to be damaged, which
 * collate_dataset_read then reports. The dataset owns it. */
COLLATE_API const char *collate_dataset_key(const collate_dataset *dataset, int64_t index);
/* Gives -1 if no record has the key, and fails if several do. The first call goes through all. */
COLLATE_CHECKED collate_status collate_dataset_find(collate_dataset *dataset, const char *key,
                                                    int64_t *index, collate_error *error);
/* Describes a value as it is stored, with no read; false if there is no such field, or no key. Its
 * `data` is the dataset's, at any alignment, or NULL for an array that is not in the index. */
COLLATE_API bool collate_dataset_peek(const collate_dataset *dataset, int64_t index, size_t field,
                                      collate_value *value);
/* Reads one record, unpadded, in the types that a batch would have. The caller frees it. */
COLLATE_CHECKED collate_status collate_dataset_read(collate_dataset *dataset, int64_t index,
                                                    collate_record **record, collate_error *error);
/* Only for records from collate_dataset_read. They may outlive their dataset. */
COLLATE_API void collate_record_free(collate_record *record);

typedef void (*collate_damage_fn)(void *context, const char *message);
/* Checks every byte of every file. Tells `report` (or NULL) of each damaged file and record, and
 * returns COLLATE_ERROR_DATA if there was one. */
COLLATE_CHECKED collate_status collate_dataset_verify(collate_dataset *dataset,
                                                      collate_damage_fn report, void *context,
                                                      collate_error *error);
COLLATE_API void collate_dataset_close(collate_dataset *dataset);

/* ---- The writer --------------------------------------------------------------------------- */

typedef struct collate_writer collate_writer;

/* Creates `folder` if need be. One that is not empty needs the option `overwrite`, and its
 * dataset stays as it is until collate_writer_finish. */
COLLATE_CHECKED collate_status collate_writer_open(const char *folder,
                                                   const collate_options *options,
                                                   collate_writer **writer, collate_error *error);
/* The first record settles the fields. After COLLATE_ERROR_RECORD the writer goes on without
 * the record; after any other failure it can only be closed. */
COLLATE_CHECKED collate_status collate_writer_add(collate_writer *writer,
                                                  const collate_record *record,
                                                  collate_error *error);
/* Gives a field the names of its class ids. A field of text becomes int64 ids: positions in `names`
 * or, if that is NULL, in the sorted list of its distinct values. Call it after the last record. */
COLLATE_CHECKED collate_status collate_writer_set_classes(collate_writer *writer, const char *field,
                                                          const char *const *names, size_t count,
                                                          collate_error *error);
/* Makes the dataset durable and puts it in place. */
COLLATE_CHECKED collate_status collate_writer_finish(collate_writer *writer, collate_error *error);
/* Removes whatever an unfinished writer has written. */
COLLATE_API void collate_writer_close(collate_writer *writer);

/* ---- The converter (see docs/converting.md) ----------------------------------------------- */

/* Later versions may add events. */
typedef enum collate_event {
    COLLATE_EVENT_READING, /* the records of the input `text` are being listed */
    COLLATE_EVENT_HDF5,    /* the file `text` goes to libhdf5 next, which a damaged one can crash */
    COLLATE_EVENT_WRITING, /* records are being decoded and written */
    COLLATE_EVENT_NOTE,    /* `text` says how the input was understood or changed */
    COLLATE_EVENT_FILTERED, /* `text` names a record that an option leaves out */
    COLLATE_EVENT_SKIPPED,  /* `text` names a bad record, and the cause */
    COLLATE_EVENT_FINISHING,
    COLLATE_EVENT_DONE /* the dataset is in place, whatever the callback returns */
} collate_event;

typedef struct collate_progress {
    collate_event event;
    const char *text; /* else the output folder. Control characters are not escaped */
    int64_t records;  /* that were found so far; all of them once writing has begun */
    int64_t written, filtered, skipped;
    int64_t bytes;                  /* read and decoded so far */
    double audio_seconds;           /* of the written records */
    const collate_options *options; /* at COLLATE_EVENT_HDF5, to try the file with; else NULL */
} collate_progress;

/* It runs on the caller's thread: at each event, and several times a second while records go by.
 * To cancel, return COLLATE_ERROR_CANCELLED. That, or any other failure, ends the conversion with
 * its status and any message that it put in `error`. */
typedef collate_status (*collate_progress_fn)(void *context, const collate_progress *progress,
                                              collate_error *error);

/* Makes a dataset as collate-convert does, on all cores. A failure leaves nothing behind. Without
 * `report`, the notes and the records that are left out go to the log. Calls may overlap. */
COLLATE_CHECKED collate_status collate_convert(const char *const *inputs, size_t count,
                                               const char *folder, const collate_options *options,
                                               collate_progress_fn report, void *context,
                                               collate_error *error);

/* ---- The group: ranks and collectives (see docs/distributed.md) --------------------------- */

/* Every rank makes the calls that say "collective", in the same order. None waits for longer than
 * the option `timeout`. Once one has timed out or lost a rank, the group can only be closed. */
typedef struct collate_group collate_group;

/* A table of keys that every rank reaches, such as PyTorch's store. It runs on the caller's thread.
 * Neither function should wait for another rank. */
typedef struct collate_store {
    collate_status (*set)(void *context, const char *key, const void *value, size_t size,
                          collate_error *error);
    /* COLLATE_TIMEOUT if the key is not there yet. `size` is the size that it was set with. */
    collate_status (*get)(void *context, const char *key, void *value, size_t size,
                          collate_error *error);
    void *context;
} collate_store;

/* Collective. Finds the rank, makes its GPU the calling thread's current device, and starts NCCL,
 * or MPI where there is no GPU. The ranks meet through `store`; if that is NULL, through MPI or
 * else at the master's address. With no launcher the group is this process alone. */
COLLATE_CHECKED collate_status collate_group_open(const collate_options *options,
                                                  const collate_store *store, collate_group **group,
                                                  collate_error *error);
/* Only finds the rank: the group has no device and no engine, and nothing else is touched. */
COLLATE_CHECKED collate_status collate_group_detect(const collate_options *options,
                                                    collate_group **group, collate_error *error);

typedef struct collate_member {
    int rank, world_size;
    /* These four are -1 if no launcher says, and the group has no engine to find them out with. */
    int local_rank, local_size; /* among the ranks of this node */
    int node, node_count;
    int device;           /* or COLLATE_CPU */
    int gpu_count;        /* that this rank sees; 0 on the CPU */
    const char *launcher; /* options, torchrun, openmpi, mpich, slurm, pmi or none */
    const char *engine;   /* "nccl", "mpi" or "none" */
    /* The same on all ranks, and another for each job and attempt. Under torchrun on several nodes,
     * only ranks that have met can tell attempts apart. */
    const char *job;
    const char *master_addr; /* NULL if nothing says */
    int master_port;
} collate_member;

/* This process's place. Owned by the group. */
COLLATE_API const collate_member *collate_group_member(const collate_group *group);
/* Whether this is rank 0. */
COLLATE_API bool collate_group_is_main(const collate_group *group);
/* This rank's own seed for a run's `seed`. Unlike seed + rank, no other run's rank has it too. */
COLLATE_API uint64_t collate_group_seed(const collate_group *group, uint64_t seed);
/* Sends a message to the log callback: an error from any rank, which it names, and anything else
 * from rank 0 alone. */
COLLATE_API void collate_group_log(const collate_group *group, collate_log_level level,
                                   const char *format, ...) __attribute__((format(printf, 3, 4)));

typedef enum collate_reduction {
    COLLATE_SUM,
    COLLATE_MEAN, /* of floats only */
    COLLATE_MIN,
    COLLATE_MAX
} collate_reduction;

/* Collective. Returns once every rank has called it. */
COLLATE_CHECKED collate_status collate_group_barrier(collate_group *group, collate_error *error);
/* Collective, in place. `data` is host memory on every rank or, under NCCL, memory of its GPU on
 * every rank. For a GPU's, the work goes on `stream`. Returns once the result is there. */
COLLATE_CHECKED collate_status collate_group_broadcast(collate_group *group, void *data,
                                                       size_t size, int root, collate_stream stream,
                                                       collate_error *error);
/* The same holds here. It takes any float type, and integers of 8, 32 and 64 bits. */
COLLATE_CHECKED collate_status collate_group_all_reduce(collate_group *group, void *data,
                                                        size_t count, collate_dtype dtype,
                                                        collate_reduction reduction,
                                                        collate_stream stream,
                                                        collate_error *error);
/* Like collate_group_all_reduce, but for a GPU's memory it only queues the work. A dead rank would
 * stall `stream` for ever, so call collate_group_wait before anything else waits for it. */
COLLATE_CHECKED collate_status collate_group_queue_all_reduce(collate_group *group, void *data,
                                                              size_t count, collate_dtype dtype,
                                                              collate_reduction reduction,
                                                              collate_stream stream,
                                                              collate_error *error);
/* Waits for the work on `stream`, with the timeout. On failure it aborts the collectives there. */
COLLATE_CHECKED collate_status collate_group_wait(collate_group *group, collate_stream stream,
                                                  collate_error *error);

typedef struct collate_bytes {
    const void *data; /* aligned for any type, and followed by a zero byte */
    size_t size;
} collate_bytes;

/* Collective, on host memory; sizes may differ. `*parts` has an entry for each rank. The group owns
 * it, until the next collate_group_all_gather has returned. */
COLLATE_CHECKED collate_status collate_group_all_gather(collate_group *group, const void *data,
                                                        size_t size, const collate_bytes **parts,
                                                        collate_error *error);
/* The ncclComm_t, or NULL under another engine or after a failure. The group owns it. It does not
 * block: after ncclInProgress, poll ncclCommGetAsyncError. */
COLLATE_API void *collate_group_nccl_comm(const collate_group *group);

typedef collate_status (*collate_once_fn)(void *context, collate_error *error);
/* Collective. Runs `task` on rank 0, and returns its status and message on every rank. The others
 * wait for as long as rank 0 lives. To show that it does, the caller's thread keeps calling them,
 * so `task` runs on another, which has no current device. It must not use the group. */
COLLATE_CHECKED collate_status collate_group_run_once(collate_group *group, collate_once_fn task,
                                                      void *context, collate_error *error);
/* Collective. Fails on every rank unless all have the same dataset, plan, epoch and step. */
COLLATE_CHECKED collate_status collate_group_check_loader(collate_group *group,
                                                          const collate_loader *loader,
                                                          collate_error *error);
/* A heading, and a line for each host with its ranks and their GPUs, as they were gathered at open.
 * The group owns the text. */
COLLATE_CHECKED collate_status collate_group_summary(collate_group *group, const char **text,
                                                     collate_error *error);

/* Collective. Ends the group in order; afterwards it takes no more collectives. */
COLLATE_CHECKED collate_status collate_group_finish(collate_group *group, collate_error *error);
/* Never waits for another rank, so it also suits a rank that has failed. */
COLLATE_API void collate_group_close(collate_group *group);

#ifdef __cplusplus
}
#endif
#endif
