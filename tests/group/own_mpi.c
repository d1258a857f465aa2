/* A program that starts and ends MPI itself, and uses it beside a group. */
#include <collate.h>
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int32_t ours = 1, theirs = 1;
    collate_group *group;
    collate_error error = {.message = ""};
    MPI_Init(NULL, NULL);
    bool worked = collate_group_open(NULL, NULL, &group, &error) == COLLATE_OK &&
                  collate_group_all_reduce(group, &ours, 1, COLLATE_INT32, COLLATE_SUM, NULL,
                                           &error) == COLLATE_OK &&
                  collate_group_finish(group, &error) == COLLATE_OK;
    collate_group_close(group);
    MPI_Allreduce(MPI_IN_PLACE, &theirs, 1, MPI_INT32_T, MPI_SUM, MPI_COMM_WORLD);
    printf("sums %d %d%s\n", ours, theirs, error.message);
    MPI_Finalize();
    return !worked;
}
