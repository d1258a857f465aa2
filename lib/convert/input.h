/* Telling inputs apart, and the readers of each format.
 *
 * A reader adds an item for each record, and marks those that are bad. It fails only when it
 * cannot tell where the records are, and leaves the input's name out of its message. */
#pragma once

#include "convert/files.h"
#include "convert/item.h"

/* A format has one of these, or both. Each gives COLLATE_END, and leaves the text as it is, if the
 * file is of another format. Text is tried only if no format takes the bytes. */
typedef struct {
    collate_status (*read_bytes)(conversion *conversion, const char *path, span bytes,
                                 collate_error *error);
    /* The text is UTF-8 and not blank, and lasts as long as the conversion. */
    collate_status (*read_text)(conversion *conversion, const char *path, char *text,
                                collate_error *error);
} input_format;

#define FORMAT(name) extern const input_format name##_format;
#include "convert/format_table.h"
#undef FORMAT

/* Reads a file or a folder. Its messages name it. */
collate_status input_read(conversion *conversion, const char *path, collate_error *error);
/* Reads a file whose unpacked content is at hand. */
collate_status input_read_bytes(conversion *conversion, const char *path, span bytes,
                                collate_error *error);

/* After the last input: gives Lhotse's supervisions the audio of their recordings. */
collate_status lhotse_join(conversion *conversion, collate_error *error);
/* Whether the file is all that there is to convert. */
bool input_is_alone(const conversion *conversion, const char *path);

collate_status folder_read(conversion *conversion, const char *path, collate_error *error);
/* COLLATE_END if the folder is not one of Kaldi's. */
collate_status kaldi_folder_read(conversion *conversion, const char *folder, collate_error *error);
collate_status dataset_read(conversion *conversion, const char *path, bool is_foreign,
                            collate_error *error);
/* Puts a dataset's text or class names into the item's field. Any other field stays as it is. */
void dataset_fetch_labels(conversion *conversion, item *item, field *field);
bool audio_file_recognise(const char *path);
/* `relative` is its path within the input. */
item *audio_file_read(conversion *conversion, const char *path, const char *relative);
/* Likewise, a .npy file that is one record. */
void npy_file_read(conversion *conversion, const char *path, const char *relative);
/* Adds the field "split", if the rows are from Parquet files whose paths name several. `prefix`
 * counts the bytes of each path that name their folder. */
void parquet_name_splits(conversion *conversion, item_range rows, size_t prefix);

/* For the fuzz targets, which go past a format's signature or stay away from it. */
bool hdf5_recognise(span bytes);
collate_status pickle_read(conversion *conversion, const char *path, span bytes,
                           collate_error *error);
collate_status tar_read(conversion *conversion, const char *path, span bytes, collate_error *error);
collate_status ark_read(conversion *conversion, const char *path, span bytes, collate_error *error);
