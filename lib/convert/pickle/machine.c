#include "convert/pickle/machine.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "convert/pickle/opcodes.h"

enum { NEWEST_PROTOCOL = 5, MOST_MARKS = 1000 /* Python's own limit on recursion */ };

typedef struct {
    py_file *file;
    const char *start, *at, *end;
    buffer stack, memo; /* py * */
    int64_t marks[MOST_MARKS];
    int mark_count;
} machine;

static collate_status damaged(const machine *self, collate_error *error) {
    return FAIL(error, COLLATE_ERROR_DATA, "the pickle is damaged near its byte %td",
                self->at - self->start);
}

static collate_status take(machine *self, uint64_t size, span *bytes, collate_error *error) {
    if (size > (uint64_t)(self->end - self->at))
        return FAIL(error, COLLATE_ERROR_DATA, "the pickle is cut off");
    *bytes = (span){self->at, (int64_t)size};
    self->at += size;
    return COLLATE_OK;
}

static collate_status take_unsigned(machine *self, size_t size, uint64_t *value,
                                    collate_error *error) {
    span bytes;
    TRY(take(self, size, &bytes, error));
    *value = 0;
    memcpy(value, bytes.data, size);
    return COLLATE_OK;
}

/* Bytes that follow their count, which takes `size` bytes. */
static collate_status take_counted(machine *self, size_t size, span *bytes, collate_error *error) {
    uint64_t count;
    TRY(take_unsigned(self, size, &count, error));
    return take(self, count, bytes, error);
}

static collate_status take_line(machine *self, span *line, collate_error *error) {
    const char *end = memchr(self->at, '\n', (size_t)(self->end - self->at));
    TRY(take(self, end ? (uint64_t)(end + 1 - self->at) : UINT64_MAX, line, error));
    line->size--;
    return COLLATE_OK;
}

/* ---- The stack ---- */

static int64_t depth(const machine *self) {
    return BUFFER_COUNT(self->stack, void *);
}

static collate_status push(machine *self, py *object, collate_error *error) {
    return buffer_append(&self->stack, &object, sizeof(void *), error);
}

static collate_status push_new(machine *self, py value, collate_error *error) {
    return push(self, py_new(self->file, value), error);
}

/* The top `count` objects, which must all be above the last mark. */
static collate_status peek(machine *self, int64_t count, py ***objects, collate_error *error) {
    if (depth(self) - count < (self->mark_count ? self->marks[self->mark_count - 1] : 0))
        return damaged(self, error);
    *objects = BUFFER_ITEMS(self->stack, py *) + depth(self) - count;
    return COLLATE_OK;
}

/* The objects stay readable until the next push. */
static collate_status pop(machine *self, int64_t count, py ***objects, collate_error *error) {
    TRY(peek(self, count, objects, error));
    self->stack.size -= count * (int64_t)sizeof(void *);
    return COLLATE_OK;
}

/* Removes the last mark, and counts the objects above it. */
static collate_status unmark(machine *self, int64_t *count, collate_error *error) {
    if (self->mark_count == 0)
        return damaged(self, error);
    *count = depth(self) - self->marks[--self->mark_count];
    return COLLATE_OK;
}

/* ---- Opcodes ---- */

enum { FROM_MARK = -1 };

static collate_status add_to_top(machine *self, py_kind kind, int64_t count, collate_error *error) {
    py **items, **top;
    if (count == FROM_MARK)
        TRY(unmark(self, &count, error));
    TRY(pop(self, count, &items, error));
    TRY(peek(self, 1, &top, error));
    if ((*top)->kind != kind || (kind == PY_DICT && count % 2 != 0))
        return damaged(self, error);
    return py_append(self->file, *top, items, count, error);
}

static collate_status collect(machine *self, py_kind kind, int64_t count, collate_error *error) {
    py **items, *made = py_new(self->file, (py){.kind = kind});
    if (count == FROM_MARK)
        TRY(unmark(self, &count, error));
    TRY(pop(self, count, &items, error));
    TRY(py_append(self->file, made, items, count, error));
    return push(self, made, error);
}

/* A list of samples would take five times its file as objects, so its numbers stay as opcodes. */
static collate_status do_mark(machine *self, collate_error *error) {
    py run = {PY_NUMBERS, .opcodes = {self->at, 0}}, number;
    const char *at = self->at;
    for (const char *next;
         run.run_length < INT32_MAX && (next = py_read_number(at, self->end, &number)); at = next) {
        run.run_length++;
        run.any_real |= number.kind == PY_FLOAT;
    }
    if (run.run_length > 0 && at < self->end && *at == OP_APPENDS) {
        run.opcodes.size = at - self->at;
        self->at = at + 1;
        TRY(push_new(self, run, error));
        return add_to_top(self, PY_LIST, 1, error);
    }
    if (self->mark_count == MOST_MARKS)
        return FAIL(error, COLLATE_ERROR_DATA, "it is nested more than %d deep, which is the limit",
                    MOST_MARKS);
    self->marks[self->mark_count++] = depth(self);
    return COLLATE_OK;
}

static collate_status do_number(machine *self, collate_error *error) {
    py number;
    const char *next = py_read_number(self->at - 1, self->end, &number);
    if (!next)
        return FAIL(error, COLLATE_ERROR_DATA, "the pickle is cut off");
    self->at = next;
    return push_new(self, number, error);
}

static collate_status do_long(machine *self, size_t count_bytes, collate_error *error) {
    span bytes;
    TRY(take_counted(self, count_bytes, &bytes, error));
    if (bytes.size > 8)
        return push_new(self, (py){.kind = PY_HUGE_INT}, error);
    int64_t value = bytes.size > 0 && bytes.data[bytes.size - 1] & 0x80 ? -1 : 0;
    memcpy(&value, bytes.data, (size_t)bytes.size);
    return push_new(self, (py){PY_INT, .integer = value}, error);
}

/* Python 2 writes an int of more than 32 bits as text. */
static collate_status do_text_integer(machine *self, collate_error *error) {
    span line;
    int64_t value;
    TRY(take_line(self, &line, error));
    if (!text_to_integer(arena_text(self->file->arena, line.data, (size_t)line.size), &value))
        return damaged(self, error);
    return push_new(self, (py){PY_INT, .integer = value}, error);
}

static collate_status do_string(machine *self, py_kind kind, size_t count_bytes,
                                collate_error *error) {
    span bytes;
    TRY(take_counted(self, count_bytes, &bytes, error));
    if (kind == PY_STR)
        return push_new(self, (py){PY_STR, .text = bytes}, error);
    return push_new(self, (py){PY_BYTES, .bytes = py_bytes_new(self->file, bytes, false)}, error);
}

static collate_status do_put(machine *self, size_t index_bytes, collate_error *error) {
    uint64_t index = (uint64_t)BUFFER_COUNT(self->memo, void *);
    py **top;
    if (index_bytes > 0)
        TRY(take_unsigned(self, index_bytes, &index, error));
    TRY(peek(self, 1, &top, error));
    if (index > (uint64_t)(self->at - self->start) + UINT8_MAX) /* each entry takes an opcode */
        return damaged(self, error);
    while ((uint64_t)BUFFER_COUNT(self->memo, void *) <= index)
        TRY(buffer_append(&self->memo, &(void *){NULL}, sizeof(void *), error));
    BUFFER_ITEMS(self->memo, py *)[index] = *top;
    return COLLATE_OK;
}

static collate_status do_get(machine *self, size_t index_bytes, collate_error *error) {
    uint64_t index;
    TRY(take_unsigned(self, index_bytes, &index, error));
    if (index >= (uint64_t)BUFFER_COUNT(self->memo, void *) ||
        !BUFFER_ITEMS(self->memo, py *)[index])
        return damaged(self, error);
    return push(self, BUFFER_ITEMS(self->memo, py *)[index], error);
}

static collate_status do_global(machine *self, collate_error *error) {
    span module, name;
    py *found;
    TRY(take_line(self, &module, error));
    TRY(take_line(self, &name, error));
    TRY(py_find_global(self->file, module, name, &found, error));
    return push(self, found, error);
}

/* The opcodes that make one object from the top one or two. */
static collate_status do_combine(machine *self, int opcode, collate_error *error) {
    py **top, *made;
    TRY(pop(self, opcode == OP_BINPERSID ? 1 : 2, &top, error));
    made = top[0];
    if (opcode == OP_BINPERSID)
        TRY(torch_find_storage(self->file, top[0], &made, error));
    else if (opcode == OP_BUILD)
        TRY(py_build(self->file, top[0], top[1], error));
    else if (opcode != OP_STACK_GLOBAL)
        TRY(py_call(self->file, top[0], top[1], &made, error));
    else if (top[0]->kind == PY_STR && top[1]->kind == PY_STR)
        TRY(py_find_global(self->file, top[0]->text, top[1]->text, &made, error));
    else
        return damaged(self, error);
    return push(self, made, error);
}

static collate_status do_discard(machine *self, int64_t count, collate_error *error) {
    py **objects;
    if (count == FROM_MARK)
        TRY(unmark(self, &count, error));
    return pop(self, count, &objects, error);
}

static collate_status do_protocol(machine *self, collate_error *error) {
    uint64_t protocol;
    TRY(take_unsigned(self, 1, &protocol, error));
    if (protocol > NEWEST_PROTOCOL)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "pickle protocol %" PRIu64 " is newer than %d, the newest that is read",
                    protocol, NEWEST_PROTOCOL);
    return COLLATE_OK;
}

static collate_status step(machine *self, int opcode, collate_error *error) {
    switch (opcode) {
    case OP_PROTO: return do_protocol(self, error);
    case OP_FRAME: return take(self, 8, &(span){0}, error);
    case OP_MARK: return do_mark(self, error);
    case OP_POP: return do_discard(self, 1, error);
    case OP_POP_MARK: return do_discard(self, FROM_MARK, error);
    case OP_NONE: return push_new(self, (py){.kind = PY_NONE}, error);
    case OP_NEWTRUE:
    case OP_NEWFALSE: return push_new(self, (py){PY_BOOL, .integer = opcode == OP_NEWTRUE}, error);
    case OP_BININT:
    case OP_BININT1:
    case OP_BININT2:
    case OP_BINFLOAT: return do_number(self, error);
    case OP_INT: return do_text_integer(self, error);
    case OP_LONG1: return do_long(self, 1, error);
    case OP_LONG4: return do_long(self, 4, error);
    case OP_SHORT_BINUNICODE: return do_string(self, PY_STR, 1, error);
    case OP_BINUNICODE: return do_string(self, PY_STR, 4, error);
    case OP_BINUNICODE8: return do_string(self, PY_STR, 8, error);
    case OP_SHORT_BINSTRING:
    case OP_SHORT_BINBYTES: return do_string(self, PY_BYTES, 1, error);
    case OP_BINSTRING:
    case OP_BINBYTES: return do_string(self, PY_BYTES, 4, error);
    case OP_BYTEARRAY8:
    case OP_BINBYTES8: return do_string(self, PY_BYTES, 8, error);
    case OP_EMPTY_LIST: return collect(self, PY_LIST, 0, error);
    case OP_EMPTY_DICT: return collect(self, PY_DICT, 0, error);
    case OP_EMPTY_SET: return collect(self, PY_SET, 0, error);
    case OP_EMPTY_TUPLE: return collect(self, PY_TUPLE, 0, error);
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3: return collect(self, PY_TUPLE, opcode - OP_TUPLE1 + 1, error);
    case OP_TUPLE: return collect(self, PY_TUPLE, FROM_MARK, error);
    case OP_FROZENSET: return collect(self, PY_SET, FROM_MARK, error);
    case OP_APPEND: return add_to_top(self, PY_LIST, 1, error);
    case OP_APPENDS: return add_to_top(self, PY_LIST, FROM_MARK, error);
    case OP_SETITEM: return add_to_top(self, PY_DICT, 2, error);
    case OP_SETITEMS: return add_to_top(self, PY_DICT, FROM_MARK, error);
    case OP_ADDITEMS: return add_to_top(self, PY_SET, FROM_MARK, error);
    case OP_MEMOIZE: return do_put(self, 0, error);
    case OP_BINPUT: return do_put(self, 1, error);
    case OP_LONG_BINPUT: return do_put(self, 4, error);
    case OP_BINGET: return do_get(self, 1, error);
    case OP_LONG_BINGET: return do_get(self, 4, error);
    case OP_GLOBAL: return do_global(self, error);
    case OP_STACK_GLOBAL:
    case OP_REDUCE:
    case OP_NEWOBJ:
    case OP_BUILD:
    case OP_BINPERSID: return do_combine(self, opcode, error);
    case OP_NEXT_BUFFER:
        return FAIL(error, COLLATE_ERROR_DATA,
                    "its arrays are in out-of-band buffers, which are not in the file. Pickle it "
                    "without buffer_callback");
    default: return damaged(self, error);
    }
}

static collate_status run_to_stop(machine *self, py **object, collate_error *error) {
    TRY(buffer_reserve(&self->stack, 0, error));
    for (uint64_t opcode;;) {
        TRY(take_unsigned(self, 1, &opcode, error));
        if (opcode == OP_STOP)
            break;
        TRY(step(self, (int)opcode, error));
    }
    if (depth(self) != 1 || self->mark_count > 0)
        return damaged(self, error);
    *object = *BUFFER_ITEMS(self->stack, py *);
    return COLLATE_OK;
}

collate_status py_unpickle(py_file *file, span *bytes, py **object, collate_error *error) {
    machine self = {file, bytes->data, bytes->data, .end = bytes->data + bytes->size};
    collate_status status = run_to_stop(&self, object, error);
    *bytes = (span){self.at, self.end - self.at};
    buffer_free(&self.stack);
    buffer_free(&self.memo);
    return status;
}
