/* The table of --tokens, which maps characters or words to ids. */
#pragma once

#include "convert/item.h"

typedef struct token_table token_table;

/* Sets conversion->tokens from the text of the file. */
collate_status tokens_parse(conversion *conversion, char *text, collate_error *error);
collate_status tokens_encode(const token_table *table, const char *text, job *job,
                             collate_value *ids, collate_error *error);
void tokens_free(token_table *table);
