#include "convert/tokens.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "convert/text_file.h"

#define WORD_START "\xe2\x96\x81" /* SentencePiece's mark */
#define WHITE_SPACE " \t\n\r"

struct token_table {
    string_set tokens;
    buffer ids; /* int64, by a token's number in the set */
    bool has_words;
    int64_t space, unknown; /* numbers in the set, or -1 */
};

static size_t character_bytes(const char *text) {
    size_t bytes = 1;
    while ((text[bytes] & 0xc0) == 0x80)
        bytes++;
    return bytes;
}

static bool is_special(const char *token) {
    return *token == '<' || *token == '[' || *token == '#';
}

static collate_status add_token(token_table *table, const char *token, int64_t id,
                                collate_error *error) {
    if (!*token || string_set_find(&table->tokens, token) >= 0)
        return FAIL(error, COLLATE_ERROR_DATA, "token \"%s\" is empty or repeated", token);
    bool is_long = token[character_bytes(token)] != '\0';
    if (is_long && strncmp(token, WORD_START, strlen(WORD_START)) == 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "\"%s\" is a word piece, which only its own model can apply. Encode the "
                    "transcripts with that, and give the ids with --labels",
                    token);
    table->has_words |= is_long && !is_special(token);
    TRY(string_set_add(&table->tokens, token, NULL, error));
    return buffer_append_int64(&table->ids, id, error);
}

/* A line is "TOKEN ID", or a token whose id is its position. The token may be a space. */
static collate_status parse_line(token_table *table, char *line, bool *has_ids,
                                 collate_error *error) {
    int64_t id = table->tokens.count;
    bool indented = *line == ' ';
    char *rest = line_trim(line);
    const char *token = line_take_word(&rest), *number = rest;
    if (indented && !*rest && (!*token || *has_ids || id == 0)) {
        number = token;
        token = " ";
    }
    if (id == 0)
        *has_ids = *number != '\0';
    if (*has_ids ? !text_to_integer(number, &id) : *number != '\0')
        return FAIL(error, COLLATE_ERROR_DATA, "expected %s, as on the first line",
                    *has_ids ? "a token and its id" : "one token");
    return add_token(table, token, id, error);
}

static collate_status parse_lines(token_table *table, char *text, collate_error *error) {
    line_reader lines = {.rest = text};
    bool has_ids = false;
    for (char *line; (line = lines_next_raw(&lines));) {
        if (!line[strspn(line, BLANKS)] && (has_ids || strcmp(line, " ") != 0))
            continue;
        collate_status status = parse_line(table, line, &has_ids, error);
        if (status != COLLATE_OK) {
            error_prefix(error, "line %" PRId64, lines.number);
            return status;
        }
    }
    return COLLATE_OK;
}

static collate_status parse_object(token_table *table, json_t *object, collate_error *error) {
    const char *token;
    json_t *id;
    json_object_foreach (object, token, id) {
        if (!json_is_integer(id))
            return FAIL(error, COLLATE_ERROR_DATA, "the id of \"%s\" is not an integer", token);
        TRY(add_token(table, token, json_integer_value(id), error));
    }
    return COLLATE_OK;
}

static int64_t find_any(const token_table *table, const char *const *spellings) {
    int64_t found = -1;
    for (; *spellings && found < 0; spellings++)
        found = string_set_find(&table->tokens, *spellings);
    return found;
}

collate_status tokens_parse(conversion *run, char *text, collate_error *error) {
    token_table *table = run->tokens = ARENA_NEW(&run->arena, token_table);
    json_t *object = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    collate_status status = json_is_object(object) ? parse_object(table, object, error)
                                                   : parse_lines(table, text, error);
    json_decref(object);
    TRY(status);
    if (table->tokens.count == 0)
        return FAIL(error, COLLATE_ERROR_DATA, "it holds no tokens");
    table->space =
        find_any(table, (const char *[]){" ", "<space>", "<SPACE>", WORD_START, "|", NULL});
    table->unknown = find_any(table, (const char *[]){"<unk>", "<UNK>", "[UNK]", NULL});
    note(run, "transcripts become ids in \"label\", one for each %s",
         table->has_words    ? "word"
         : table->space >= 0 ? "character"
                             : "character; spaces are left out, as they have no token");
    return COLLATE_OK;
}

collate_status tokens_encode(const token_table *table, const char *text, job *work,
                             collate_value *value, collate_error *error) {
    size_t length = strlen(text);
    void *memory;
    TRY(arena_reserve(&work->arena, size_mul((int64_t)length, sizeof(int64_t)), &memory, error));
    char *token = arena_zeros(&work->arena, length + 1);
    const int64_t *known = BUFFER_ITEMS(table->ids, int64_t);
    int64_t *ids = memory, count = 0;
    for (size_t size; *text; text += size) {
        if ((size = strspn(text, WHITE_SPACE)) > 0) {
            if (!table->has_words && table->space >= 0 && count > 0 && text[size])
                ids[count++] = known[table->space];
            continue;
        }
        size = table->has_words ? strcspn(text, WHITE_SPACE) : character_bytes(text);
        memcpy(token, text, size);
        token[size] = '\0';
        int64_t number = string_set_find(&table->tokens, token);
        if (number < 0 && table->unknown < 0)
            return FAIL(error, COLLATE_ERROR_DATA, "\"%s\" is not in %s, which has no <unk>", token,
                        work->conversion->request.tokens);
        work->unknown_tokens += number < 0;
        ids[count++] = known[number < 0 ? table->unknown : number];
    }
    *value = (collate_value){
        .name = value->name, .dtype = COLLATE_INT64, .ndim = 1, .shape = {count}, .data = ids};
    return COLLATE_OK;
}

void tokens_free(token_table *table) {
    if (!table)
        return;
    string_set_free(&table->tokens);
    buffer_free(&table->ids);
}
