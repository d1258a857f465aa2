#include "convert/finder.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "convert/names.h"

#define DIGITS "0123456789"

enum { SAMPLED_LINES = 100 };
/* A folder that the user did not name may be /tmp or a home, so its walk is kept to the job's size.
 */
enum { SEARCHED_FILES = 20000, SEARCHED_FILES_PER_LINE = 1000 };

/* ---- Paths into a container ---- */

static collate_status open_listed(conversion *run, arena *scratch, listed_path listed,
                                  size_t length, container **opened, collate_error *error) {
    const char *path;
    listed.text = arena_text(scratch, listed.text, length);
    TRY(path_find(run, scratch, listed, &path, error));
    if (path_is_folder(path))
        return COLLATE_END;
    collate_status status = container_open(run, path, opened, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", path);
    return status;
}

/* Takes ":NUMBER" off the end of the first `*length` bytes. */
static bool take_number(const char *text, size_t *length, int64_t *number) {
    const char *colon = memrchr(text, ':', *length);
    size_t digits = colon ? strspn(colon + 1, DIGITS) : 0;
    if (digits == 0 || digits > 18 || colon == text || colon + 1 + digits != text + *length)
        return false;
    *number = strtoll(colon + 1, NULL, 10);
    *length = (size_t)(colon - text);
    return true;
}

/* "FILE:OFFSET" in an ark, or "FILE:OFFSET:BYTES" in any file. COLLATE_END for other text. */
static collate_status follow_offset(conversion *run, arena *scratch, audio_source *source,
                                    collate_error *error) {
    const char *text = source->path.text;
    size_t length = strlen(text);
    int64_t last, offset;
    if (!take_number(text, &length, &last))
        return COLLATE_END;
    bool has_size = take_number(text, &length, &offset);
    if (!has_size)
        offset = last;
    if (name_is_audio_file(arena_text(scratch, text, length)))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: a part of an audio file is given by the columns start and end", text);
    container *file;
    TRY(open_listed(run, scratch, source->path, length, &file, error));
    if (offset >= file->bytes.size || (has_size && last > file->bytes.size - offset))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: the file is cut off: it has only %" PRId64 " bytes", text,
                    file->bytes.size);
    span audio = {file->bytes.data + offset, has_size ? last : file->bytes.size - offset};
    collate_status status = has_size ? COLLATE_OK : container_ark_audio(audio, &audio, error);
    if (status == COLLATE_END)
        status = FAIL(error, COLLATE_ERROR_DATA, "no audio starts there");
    if (status == COLLATE_OK)
        audio_source_set_bytes(source, file, audio);
    else
        error_prefix(error, "%s", text);
    return status;
}

bool finder_points_at_audio(conversion *run, listed_path location) {
    arena scratch = {0};
    collate_error ignored;
    collate_status status =
        follow_offset(run, &scratch, &(audio_source){.path = location}, &ignored);
    arena_free(&scratch);
    return status == COLLATE_OK;
}

/* NeMo's tarred sets store a file once, and call it NAME-sub1.wav in its second line. */
static const char *without_repeat_mark(arena *scratch, const char *name) {
    size_t stem = name_stem_length(name), at = stem;
    while (at > 0 && strchr(DIGITS, name[at - 1]))
        at--;
    if (at == stem || at < 4 || strncmp(name + at - 4, "-sub", 4) != 0)
        return NULL;
    return arena_format(scratch, "%.*s%s", (int)at - 4, name, name + stem);
}

static path_matches look_up(path_index *index, arena *scratch, const char *name) {
    path_matches found = {0};
    if (name_is_audio_file(name))
        found = path_index_find(index, span_of(name), WITH_EXTENSION);
    if (!found.first)
        found = path_index_find(index, span_of(name), WITHOUT_EXTENSION);
    bool has_members = index->count > 0 && index->files->container;
    if (!found.first && has_members && (name = without_repeat_mark(scratch, name)))
        found = path_index_find(index, span_of(name), WITH_EXTENSION);
    return found;
}

static void take_match(conversion *run, item *owner, audio_source *source, path_matches found) {
    if (found.second)
        item_reject(run, owner,
                    "%s could be %s or %s. Give the folder of the right one as --root, or more of "
                    "the path in the list",
                    source->path.text, found.first->path, found.second->path);
    else
        audio_source_set_file(run, owner, source, found.first);
}

/* "FILE.tar/MEMBER", also with ":", "::" or "#" between them. COLLATE_END for other text. */
static collate_status follow_member(conversion *run, arena *scratch, item *owner,
                                    audio_source *source, collate_error *error) {
    const char *text = source->path.text, *mark = text;
    if (!strstr(text, ".tar") && !strstr(text, ".tgz"))
        return COLLATE_END;
    while ((mark = strpbrk(mark + 1, "/:#")) && mark - text < PATH_MAX &&
           !name_is_tar_file(arena_text(scratch, text, (size_t)(mark - text))))
        ;
    if (!mark || mark - text >= PATH_MAX)
        return COLLATE_END;
    container *tar;
    path_index *members;
    TRY(open_listed(run, scratch, source->path, (size_t)(mark - text), &tar, error));
    collate_status status = container_audio_members(run, tar, &members, error);
    if (status != COLLATE_OK) {
        error_prefix(error, "%s", tar->path);
        return COLLATE_ERROR_STATE;
    }
    const char *name = mark + strspn(mark, "/:#");
    name += strncmp(name, "./", 2) == 0 ? 2 : 0;
    path_matches found = look_up(members, scratch, path_inside(scratch, tar->path, name));
    if (!found.first)
        return FAIL(error, COLLATE_ERROR_NOT_FOUND, "%s has no audio file \"%s\"", tar->path, name);
    take_match(run, owner, source, found);
    return COLLATE_OK;
}

/* A damaged tar file stops the run, as it does when it is an input. */
static collate_status follow_into_container(conversion *run, item *owner, audio_source *source,
                                            collate_error *error) {
    arena scratch = {0};
    collate_error why = {0};
    collate_status status = follow_offset(run, &scratch, source, &why);
    if (status == COLLATE_END)
        status = follow_member(run, &scratch, owner, source, &why);
    arena_free(&scratch);
    if (status == COLLATE_ERROR_STATE || status == COLLATE_ERROR_MEMORY) {
        *error = why;
        return why.status;
    }
    if (status != COLLATE_OK && status != COLLATE_END)
        item_reject(run, owner, "%s", why.message);
    return COLLATE_OK;
}

/* ---- Searching ---- */

/* A folder is walked once, and its tar files are listed only if that does not find the audio. */
typedef struct search_root {
    struct search_root *next;
    const char *path;
    path_index files, tars, members;
    int64_t given_up_at; /* the files after which its walk was, or 0 */
    const char *remark;  /* on what was not searched, or NULL */
} search_root;

/* Where names are looked for. */
typedef struct {
    const char *folder;
    bool in_tars;
} place;

enum { MOST_PLACES = 4 };

static bool is_worth_finding(const char *path) {
    return name_is_audio_file(path) || name_is_tar_file(path);
}

static collate_status walk(conversion *run, search_root *root, int64_t most, collate_error *error) {
    buffer found = {0}, audio = {0}, tars = {0};
    collate_status status = files_search(run, root->path, is_worth_finding, most, &found, error);
    if (status == COLLATE_END) { /* a part of it could hide a second match */
        root->given_up_at = most;
        root->remark = arena_format(
            &run->arena, "%s has over %" PRId64 " files, and is searched only with --root",
            root->path, most);
        found.size = 0;
        status = COLLATE_OK;
    }
    if (!path_is_folder(root->path))
        BUFFER_PUSH(&tars, file_entry, (file_entry){.path = root->path});
    for (int64_t i = 0; i < BUFFER_COUNT(found, file_entry); i++) {
        const file_entry *each = &BUFFER_ITEMS(found, file_entry)[i];
        BUFFER_PUSH(name_is_audio_file(each->path) ? &audio : &tars, file_entry, *each);
    }
    buffer_free(&found);
    root->files = path_index_of(&run->arena, &audio);
    root->tars = path_index_of(&run->arena, &tars);
    buffer_free(&audio);
    buffer_free(&tars);
    return status;
}

/* The tar files may have nothing to do with the list, so one that cannot be read is no error. */
static collate_status list_members(conversion *run, search_root *root, collate_error *error) {
    buffer all = {0};
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; status == COLLATE_OK && i < root->tars.count; i++) {
        const char *path = root->tars.files[i].path;
        container *tar;
        path_index *members;
        collate_error why;
        if (!run->request.root && files_is_packed(path))
            root->remark =
                arena_format(&run->arena, "%s is packed, and is searched only with --root", path);
        else if (container_open(run, path, &tar, &why) == COLLATE_OK &&
                 container_audio_members(run, tar, &members, &why) == COLLATE_OK)
            status = buffer_append(&all, members->files,
                                   members->count * (int64_t)sizeof(file_entry), error);
        else if ((status = conversion_poll(run, error)) == COLLATE_OK)
            root->remark = arena_format(&run->arena, "%s is not searched: %s", path, why.message);
    }
    root->members = path_index_of(&run->arena, &all);
    buffer_free(&all);
    return status;
}

static collate_status open_root(conversion *run, place where, int64_t lines, search_root **opened,
                                collate_error *error) {
    int64_t most = run->request.root ? INT64_MAX : SEARCHED_FILES + SEARCHED_FILES_PER_LINE * lines;
    search_root *root = run->search_roots;
    while (root && strcmp(root->path, where.folder) != 0)
        root = root->next;
    if (!root || (root->given_up_at > 0 && root->given_up_at < most / 2)) {
        root = ARENA_NEW(&run->arena, search_root);
        *root = (search_root){.next = run->search_roots, .path = where.folder};
        run->search_roots = root;
        TRY(walk(run, root, most, error));
    }
    *opened = root;
    return where.in_tars && !root->members.files ? list_members(run, root, error) : COLLATE_OK;
}

/* In the order in which they are tried. The whole file system is not among them. */
static int places_for(conversion *run, const char *list, place places[MOST_PLACES]) {
    if (run->request.root) {
        places[0] = (place){run->request.root, false};
        places[1] = (place){run->request.root, true};
        return 2;
    }
    static const char *const folders[] = {".", ".."};
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char real[PATH_MAX];
        if (!realpath(path_beside(&run->arena, list, folders[i]), real) || strcmp(real, "/") == 0)
            break;
        const char *folder = arena_text(&run->arena, real, strlen(real));
        places[count++] = (place){folder, false};
        places[count++] = (place){folder, true};
    }
    return count;
}

/* What the path of the file must end in, or NULL if the listed one is not to be searched for.
 * A placeholder such as {data_root} or $root stands for a folder that the list does not know. */
static const char *name_to_find(const conversion *run, arena *scratch, listed_path listed) {
    char *text = path_apply_rules(run, scratch, listed.text);
    for (char *slash = text; (slash = strchr(slash, '\\'));)
        *slash = '/';
    if ((*text == '{' || *text == '$') && strchr(text, '/'))
        text += strcspn(text, "/") + strspn(text + strcspn(text, "/"), "/");
    while (strncmp(text, "./", 2) == 0)
        text += 2;
    return *text == '/' || strncmp(text, "../", 3) == 0 ? NULL : text;
}

static bool leads_to_file(const conversion *run, arena *scratch, listed_path listed) {
    const char *path;
    return path_find(run, scratch, listed, &path, NULL) == COLLATE_OK && !path_is_folder(path);
}

/* The lines of one list that name their audio in one column. */
typedef struct {
    item *owner;
    audio_source *source;
} mention;

typedef struct {
    conversion *conversion;
    const mention *lines;
    int64_t count;
    int64_t list_length; /* which `lines` may be only some of */
    arena scratch;
    bool is_partly_found; /* so that the rest can only be in the list's own folder */
    const char *remark;   /* of the first place that has one */
} search;

static int64_t sampling_step(const search *self) {
    return size_ceil_div(self->count, SAMPLED_LINES);
}

/* Where some paths lead to their files, one with folders that does not is just missing. */
static bool needs_search(search *self) {
    bool lacks_any = false, lacks_bare_name = false;
    for (int64_t i = 0; i < self->count; i += sampling_step(self)) {
        listed_path listed = self->lines[i].source->path;
        const char *name = name_to_find(self->conversion, &self->scratch, listed);
        if (!name)
            continue;
        bool is_there = leads_to_file(self->conversion, &self->scratch, listed);
        self->is_partly_found |= is_there;
        lacks_any |= !is_there;
        lacks_bare_name |= !is_there && !strchr(name, '/');
    }
    return self->is_partly_found ? lacks_bare_name : lacks_any;
}

/* All lines use the first place that has any, so that a missing file is not made up for by a
 * stranger of the same name from further away. `*index` is NULL if no place has one. */
static collate_status choose_place(search *self, place *chosen, path_index **index,
                                   collate_error *error) {
    conversion *run = self->conversion;
    place places[MOST_PLACES];
    int count = places_for(run, self->lines->source->path.list, places);
    for (int p = 0; p < count && (p == 0 || !self->is_partly_found); p++) {
        search_root *root;
        TRY(open_root(run, places[p], self->list_length, &root, error));
        if (!self->remark)
            self->remark = root->remark;
        if (root->given_up_at > 0 &&
            p > 0) /* so that the message names a place that was searched */
            break;
        *chosen = places[p];
        *index = chosen->in_tars ? &root->members : &root->files;
        for (int64_t i = 0; i < self->count; i += sampling_step(self)) {
            const char *name = name_to_find(run, &self->scratch, self->lines[i].source->path);
            if (name && look_up(*index, &self->scratch, name).first)
                return COLLATE_OK;
        }
    }
    *index = NULL;
    return COLLATE_OK;
}

static void find_line(search *self, const mention *line, place where, path_index *index) {
    conversion *run = self->conversion;
    listed_path listed = line->source->path;
    const char *name = name_to_find(run, &self->scratch, listed);
    if (!name || (self->is_partly_found &&
                  (strchr(name, '/') || leads_to_file(run, &self->scratch, listed))))
        return;
    path_matches found = index ? look_up(index, &self->scratch, name) : (path_matches){0};
    if ((!found.first || found.second) && leads_to_file(run, &self->scratch, listed))
        return;
    if (found.first && self->is_partly_found)
        note(run, "%s: some of its audio is beside it, and some is found further down, under %s",
             listed.list, where.folder);
    if (found.first)
        take_match(run, line->owner, line->source, found);
    else
        item_reject(run, line->owner,
                    "%s: no such file under %s%s%s. If it is elsewhere, give --root FOLDER or "
                    "--replace-path OLD=NEW",
                    name, where.folder, self->remark ? ". " : "", self->remark ? self->remark : "");
}

/* With --root, a path that leads to a file from elsewhere must not keep it from being searched. */
static bool is_all_under_root(search *self) {
    const conversion *run = self->conversion;
    for (int64_t i = 0; i < self->count; i++) {
        const char *name = name_to_find(run, &self->scratch, self->lines[i].source->path);
        const char *path = name ? path_inside(&self->scratch, run->request.root, name) : NULL;
        bool is_there = !path || (path_exists(path) && !path_is_folder(path) &&
                                  leads_to_file(run, &self->scratch, self->lines[i].source->path));
        arena_free(&self->scratch);
        if (!is_there)
            return false;
    }
    return true;
}

static collate_status find_lines(search *self, collate_error *error) {
    conversion *run = self->conversion;
    if (run->request.root ? is_all_under_root(self) : !needs_search(self))
        return COLLATE_OK;
    place where = {0};
    path_index *index;
    TRY(choose_place(self, &where, &index, error));
    if (!where.folder)
        return COLLATE_OK;
    if (index && !run->request.root && !self->is_partly_found)
        note(run, "%s: its audio is found %sunder %s", self->lines->source->path.list,
             where.in_tars ? "in the tar files " : "", where.folder);
    for (int64_t i = 0; i < self->count; i++) {
        find_line(self, &self->lines[i], where, index);
        arena_free(&self->scratch);
        TRY(conversion_poll(run, error));
    }
    return COLLATE_OK;
}

const char *finder_locate(conversion *run, arena *scratch, listed_path name, int64_t list_length) {
    bool may_search = list_length > 0;
    const char *path;
    if (path_find(run, scratch, name, &path, NULL) == COLLATE_OK && !path_is_folder(path))
        return path;
    collate_error ignored; /* a cancelled search stops the conversion at its next poll */
    audio_source source = {.path = name};
    item owner = {0};
    if (may_search && *name.text &&
        follow_into_container(run, &owner, &source, &ignored) == COLLATE_OK && source.bytes.data)
        return source.path.text;
    search self = {run, &(mention){.source = &source}, 1, .list_length = list_length};
    path_index *index = NULL;
    const char *ending = may_search ? name_to_find(run, scratch, name) : NULL;
    if (ending && choose_place(&self, &(place){0}, &index, &ignored) != COLLATE_OK)
        index = NULL;
    arena_free(&self.scratch);
    const file_entry *found = index ? look_up(index, scratch, ending).first : NULL;
    return found ? found->path : NULL;
}

static bool is_open(const item *owner, const audio_source *source) {
    return !owner->problem && source && source->path.list && *source->path.text &&
           !source->path.is_found && !source->bytes.data;
}

static collate_status resolve_column(conversion *run, item_range items, const char *name,
                                     collate_error *error) {
    buffer lines = {0};
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; status == COLLATE_OK && i < items.count; i++) {
        mention line = {items.at[i], audio_source_of(item_find(items.at[i], name))};
        if (is_open(line.owner, line.source))
            status = follow_into_container(run, line.owner, line.source, error);
        if (status == COLLATE_OK && is_open(line.owner, line.source))
            status = buffer_append(&lines, &line, sizeof line, error);
    }
    search self = {run, BUFFER_ITEMS(lines, mention), BUFFER_COUNT(lines, mention),
                   .list_length = items.count};
    if (status == COLLATE_OK && self.count > 0)
        status = find_lines(&self, error);
    arena_free(&self.scratch);
    buffer_free(&lines);
    return status;
}

collate_status finder_resolve(conversion *run, item_range items, collate_error *error) {
    if (run->request.root && !path_exists(run->request.root))
        return REFUSE(error, "--root: %s does not exist", run->request.root);
    string_set done = {0};
    collate_status status = COLLATE_OK;
    for (int64_t i = 0; i < items.count; i++) {
        for (const field *each = items.at[i]->fields; each; each = each->next) {
            if (status != COLLATE_OK || !audio_source_of(each) ||
                string_set_find(&done, each->name) >= 0)
                continue;
            status = string_set_add(&done, each->name, NULL, error);
            if (status == COLLATE_OK)
                status = resolve_column(run, items, each->name, error);
        }
    }
    string_set_free(&done);
    return status;
}
