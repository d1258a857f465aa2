/* The ranks of one conversion, which meet in a folder of the output. Each keeps rewriting a small
 * file there to show that it lives, and how far it is. Nothing that is written depends on these: at
 * worst, a rank that is taken for lost has its work done twice. */
#pragma once

#include "convert/conversion.h"

typedef struct team team;

/* `*team` stays NULL for one process, and for a rank that no rank 0 comes to. */
collate_status team_join(conversion *conversion, team **team, collate_error *error);
/* Tells the others of the outcome. After rank 0's success, the folder goes. */
void team_leave(team *team, collate_status status, const collate_error *error);
/* Removes what a conversion on several ranks may have left in this output. */
void team_clear(const char *output);

const char *team_folder(const team *team);
/* Says that this rank's share is in the folder. `stamp` tells what it is a share of. */
void team_say_done(team *team, uint64_t stamp);
/* Fails if a rank has failed that this one watches: rank 0 watches all, and the others rank 0. */
collate_status team_check(team *team, collate_error *error);
/* For rank 0. `*is_done` is false for a rank that never came, or has stopped. */
collate_status team_await_rank(team *team, int rank, uint64_t stamp, bool *is_done,
                               collate_error *error);
/* For the others: until the dataset is in place. */
collate_status team_await_end(team *team, collate_error *error);

/* A folder in the team's, with all that it holds. */
void team_remove(const char *folder);
