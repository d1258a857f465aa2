#include "loader/resume.h"

#include <string.h>

#include "base/json_file.h"

/* Takes `root` over. */
static collate_status resume(const blueprint *blueprint, cursor *cursor, json_t *root,
                             collate_error *error) {
    saved_state saved;
    collate_status status = state_read(&blueprint->terms, &blueprint->plan, root, &saved, error);
    if (status == COLLATE_OK)
        status = cursor_restore(cursor, &saved, error);
    progress_free(&saved.earlier);
    json_decref(root);
    return status;
}

collate_status resume_from_text(const blueprint *blueprint, cursor *cursor, const char *text,
                                collate_error *error) {
    json_error_t problem;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    if (!root)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the state is not JSON: %s", problem.text);
    return resume(blueprint, cursor, root, error);
}

collate_status resume_by_option(const blueprint *blueprint, cursor *cursor,
                                const settings *settings, collate_error *error) {
    const char *state = settings->resume;
    if (!state || !*state)
        return COLLATE_OK;
    if (state[strspn(state, " \t\r\n")] == '{')
        return resume_from_text(blueprint, cursor, state, error);
    json_t *root;
    collate_status status = json_file_read(state, &root, error);
    if (status == COLLATE_OK)
        status = resume(blueprint, cursor, root, error);
    if (status != COLLATE_OK)
        error_prefix(error, "state file %s", state);
    return status;
}
