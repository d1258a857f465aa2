/* The state that the three stages of a conversion share.
 *
 * 1. input.h lists every input record as an item, without decoding anything large.
 * 2. survey.h settles what takes all items to know: keys, types, time axes, missing fields.
 * 3. output.h loads the items on all cores and writes them in their order. */
#pragma once

#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/input_rules.h"
#include "base/string_set.h"
#include "convert/request.h"

/* A field whose values are to be ids of these names. */
typedef struct class_list {
    struct class_list *next;
    const char *field;
    string_set names;
    bool is_found; /* in the records, and not given. The writer sorts those that are written */
    bool has_ids;  /* some records have ids in place of names */
} class_list;

typedef struct {
    const convert_call *call; /* NULL where nobody is to be told anything */
    request request;
    struct spool *spool; /* for what grows with the items; NULL where there is no output */
    arena arena;         /* of the items; only the main thread adds to it */
    buffer items;        /* item * */
    buffer maps;         /* file_map: the files that items point into */
    buffer datasets;     /* collate_dataset *: those that items are read from */
    class_list *classes;
    const char *label_field, *transcript_field; /* NULL if there is none */
    const char *main_audio; /* NULL where the writer is left to find it by its name */
    struct role *roles;
    struct token_table *tokens;
    struct container **containers; /* a hash table of those that are open */
    struct search_root *search_roots;
    struct lhotse_entry *recordings, *supervisions; /* that wait for each other */
    string_set lists_left_out; /* the names of JSON lists that no field can hold */
    locale_t locale, callers_locale;

    uint64_t input_stamp;            /* of all that files_depend_on was told */
    atomic_bool uses_current_folder; /* to find audio */
    collate_writer *writer;          /* that prepares the records, while there is a pool */

    bool is_quiet;             /* another rank gives the notes and the outcome */
    int64_t own_records;       /* that progress counts up to, or -1 for all items */
    collate_progress progress; /* of the stage that it is in */
    double told_at;
    int64_t skipped_at_open; /* records of HDF5 files that never became items */
    collate_error stopped;   /* by the callback */
    pthread_mutex_t note_lock;
    string_set notes;
    int64_t notes_told;
} conversion;

/* Between these two the thread has the conversion's locale. */
void conversion_init(conversion *conversion, const convert_call *call);
void conversion_free(conversion *conversion);

/* These three run the callback, first for the notes that wait. Only for the caller's thread. */
collate_status conversion_tell(conversion *conversion, collate_event event, const char *text,
                               collate_error *error);
/* Repeats the stage's event, if it is time to. */
collate_status conversion_poll(conversion *conversion, collate_error *error);
/* Gives the outcome, which is the callback's own if that stopped the work. */
collate_status conversion_end(conversion *conversion, collate_status status, collate_error *error);

/* For the user, once for each distinct message. Any thread may call it. */
void note(conversion *conversion, const char *format, ...) PRINTF_LIKE(2, 3);

class_list *conversion_find_classes(const conversion *conversion, const char *field);
class_list *conversion_add_classes(conversion *conversion, const char *field);
