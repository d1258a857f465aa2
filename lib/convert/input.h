/* Telling inputs apart, and the readers of each format.
 *
 * A reader adds an item for each record, and marks those that are bad. It fails only when it
 * cannot tell where the records are, and leaves the input's name out of its message. */
#pragma once

#include "convert/files.h"
#include "convert/item.h"

/* Reads a file or a folder. Its messages name it. */
collate_status input_read(conversion *conversion, const char *path, collate_error *error);
/* Reads a file whose unpacked content is at hand. */
collate_status input_read_bytes(conversion *conversion, const char *path, span bytes,
                                collate_error *error);

collate_status folder_read(conversion *conversion, const char *path, collate_error *error);
bool audio_file_recognise(const char *path);
/* `relative` is its path within the input. */
item *audio_file_read(conversion *conversion, const char *path, const char *relative);

bool hdf5_recognise(span bytes);
collate_status dataset_read(conversion *conversion, const char *path, bool is_foreign,
                            collate_error *error);

bool pickle_recognise(span bytes);
collate_status pickle_read(conversion *conversion, const char *path, span bytes,
                           collate_error *error);

bool tar_recognise(span bytes);
collate_status tar_read(conversion *conversion, const char *path, span bytes, collate_error *error);

bool ark_recognise(span bytes);
collate_status ark_read(conversion *conversion, const char *path, span bytes, collate_error *error);
bool scp_recognise(conversion *conversion, const char *path, const char *text);
collate_status scp_read(conversion *conversion, const char *path, char *text, collate_error *error);
/* COLLATE_END if the folder is not one of Kaldi's. */
collate_status kaldi_folder_read(conversion *conversion, const char *folder, collate_error *error);

bool json_recognise(const char *text);
collate_status json_read(conversion *conversion, const char *path, char *text,
                         collate_error *error);

/* COLLATE_END if the text has no header that names a column of audio files. */
collate_status table_read(conversion *conversion, const char *path, char *text,
                          collate_error *error);
