/* What the converter and the Python package need of a writer, beyond collate.h. They come with the
 * library and are no other programs' business, so this is not part of its interface. */
#pragma once

#include "writer/coding.h"
#include "writer/stored_file.h"

typedef struct prepared_record prepared_record;

typedef struct {
    /* For the records of a part of a conversion. It says nothing, and names no classes. */
    collate_status (*open_part)(const char *folder, const collate_options *options,
                                collate_writer **writer, collate_error *error);
    /* For one record for each of the dataset's, in their order, with the fields to add. */
    collate_status (*open_fields)(const char *folder, const collate_options *options,
                                  collate_writer **writer, collate_error *error);
    /* CODEC_*, which an addition can have from its dataset. */
    int64_t (*codec)(const collate_writer *writer);
    /* In the dataset, of the first record that it is given. */
    int64_t (*first_position)(const collate_writer *writer);
    /* Whether `prepare` has anything to do. */
    bool (*prepares)(const collate_writer *writer);
    /* Among the records that it was given itself. */
    bool (*has_key)(const collate_writer *writer, const char *key);
    /* Whether the next record would begin another shard. */
    bool (*is_full)(const collate_writer *writer);
    /* What finishing would tell, if it were no part. */
    const coding_tally *(*tally)(const collate_writer *writer);

    /* Any thread may call it, while another adds. The record must be well formed. May give NULL. */
    prepared_record *(*prepare)(collate_writer *writer, const collate_record *record,
                                origin_list origins);
    /* As collate_writer_add. `prepared` is of the same record and origins, or NULL. */
    collate_status (*add)(collate_writer *writer, const collate_record *record, origin_list origins,
                          const prepared_record *prepared, collate_error *error);
    int64_t (*measure)(const prepared_record *prepared); /* its memory, in bytes */
    void (*release)(prepared_record *prepared);
    /* In place of `add`: takes all records of a finished part, which may be removed afterwards. */
    collate_status (*add_part)(collate_writer *writer, const char *folder,
                               const coding_tally *tally, collate_error *error);

    /* For writing a dataset's records again. */
    collate_status (*read_stored_file)(const collate_dataset *dataset, int64_t record, size_t field,
                                       stored_file *file, collate_error *error);
    /* As it is stored. If it has not, audio_field puts another field in the place of its only one.
     */
    bool (*has_further_audio)(const collate_dataset *dataset);
} private_writer;

extern COLLATE_API const private_writer collate_private_writer;
