/* Groups of ranks. Included by collate.h. */

#define COLLATE_ERROR_GROUP ((collate_status)-10) /* a rank is missing, has failed or disagrees */
#define COLLATE_LOG_ERROR ((collate_log_level)2)  /* only from collate_group_log */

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
    int device;              /* or COLLATE_CPU */
    int gpu_count;           /* that this rank sees; 0 on the CPU */
    const char *launcher;    /* "options", "torchrun", "openmpi", "mpich", "slurm" or "none" */
    const char *engine;      /* "nccl", "mpi" or "none" */
    const char *job;         /* the same on all ranks, and another for each job and attempt */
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
