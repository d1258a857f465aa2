/* Options of the topic "Group"; see base/option_table.h. */

/* clang-format off */
OPTION(master_addr, "Group", TEXT, NONE, NULL, GROUP,
       "Where the other ranks reach rank 0. Default: MASTER_ADDR, else this machine if all ranks "
       "are on it, else the Slurm step's first node.")
OPTION(master_port, "Group", INTEGER, RANGE(1, 65535), NULL, GROUP,
       "The port that rank 0 listens on. Default: one from 20000 to 28999 that follows from the "
       "job's id, and is never torchrun's.")
OPTION(timeout, "Group", NUMBER, RANGE(0, INT32_MAX), "600", GROUP,
       "Seconds that start-up, a collective or shutdown may wait for the other ranks.")
OPTION(engine, "Group", CHOICE, CHOICES("auto|nccl|mpi|none"), "auto", GROUP,
       "What runs the collectives. auto takes NCCL on a GPU, else MPI under an MPI launcher, else "
       "none.")
/* clang-format on */
