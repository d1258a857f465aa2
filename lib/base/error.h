/* Filling in the caller's collate_error, as one line with its control characters escaped. */
#pragma once

#include <errno.h>

#include "collate.h"

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

void error_set(collate_error *error, collate_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Appends the words for errno value `code`, picks the status that fits, and leaves errno at it. */
void error_set_errno(collate_error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Puts "TEXT: " before the message. */
void error_prefix(collate_error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_append(collate_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline collate_status error_status_of(int code) {
    return code == ENOENT   ? COLLATE_ERROR_NOT_FOUND
           : code == ENOMEM ? COLLATE_ERROR_MEMORY
                            : COLLATE_ERROR_IO;
}

/* The bytes are wrong or gone. A failure of the storage says nothing about them. */
static inline bool error_is_damage(collate_status status) {
    return status == COLLATE_ERROR_DATA || status == COLLATE_ERROR_NOT_FOUND;
}

/* Macros, so that the compiler and the analyser see which status comes back. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), status)
#define FAIL_ERRNO(error, ...) (error_set_errno(error, errno, __VA_ARGS__), error_status_of(errno))
#define REFUSE(error, ...) FAIL(error, COLLATE_ERROR_ARGUMENT, __VA_ARGS__)
#define FAIL_MEMORY(error) FAIL(error, COLLATE_ERROR_MEMORY, "out of memory")

/* Only for functions that hold nothing which their caller will not clean up. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        collate_status tried = (call);                                                             \
        if (tried != COLLATE_OK)                                                                   \
            return tried;                                                                          \
    } while (0)

#define REQUIRE(error, argument)                                                                   \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s: `%s` is NULL", __func__, #argument);   \
    } while (0)
