/* A pickle is a program for a stack machine. This runs the opcodes that torch.save writes for a state dict, on values
 * that are JSON; see pickle.h. */
#include "models/formats/pickle.h"

#include "base/format.h"
#include "base/name_index.h"
#include "base/numbers.h"
#include "base/utf8.h"

#include <inttypes.h>

/* A tensor takes about a hundred steps. */
enum { MAX_DEPTH = 32, MAX_STEPS = 1 << 22 };

#define ORDERED_DICT "collections.OrderedDict"
#define PARAMETER "torch._utils._rebuild_parameter"

static const struct {
    const char *class_name;
    const char *name;
    int64_t bytes;
} storage_types[] = {{"torch.FloatStorage", "F32", 4},     {"torch.HalfStorage", "F16", 2},
                     {"torch.BFloat16Storage", "BF16", 2}, {"torch.DoubleStorage", "F64", 8},
                     {"torch.LongStorage", "I64", 8},      {"torch.IntStorage", "I32", 4},
                     {"torch.ShortStorage", "I16", 2},     {"torch.CharStorage", "I8", 1},
                     {"torch.ByteStorage", "U8", 1},       {"torch.BoolStorage", "BOOL", 1}};

/* The opcodes, under their names in Python's pickletools. */
enum {
    MARK = '(',
    STOP = '.',
    NONE = 'N',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    BINFLOAT = 'G',
    BINUNICODE = 'X',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    EMPTY_TUPLE = ')',
    EMPTY_LIST = ']',
    EMPTY_DICT = '}',
    TUPLE = 't',
    APPEND = 'a',
    APPENDS = 'e',
    SETITEM = 's',
    SETITEMS = 'u',
    GLOBAL = 'c',
    REDUCE = 'R',
    BUILD = 'b',
    INST = 'i',
    BINPERSID = 'Q',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    BINGET = 'h',
    LONG_BINGET = 'j',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8A,
    SHORT_BINUNICODE = 0x8C,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95
};

struct machine {
    struct span rest;
    json_t *stack;
    json_t *marks; /* the stack's size at each open MARK */
    json_t *memo;  /* by index, as text */
    int64_t steps; /* opcodes run and values copied, which bound the time and the memory */
    snug_error *error;
};

int64_t pickled_type_bytes(const char *type) {
    for (int i = 0; type && i < COUNT_OF(storage_types); i++) {
        if (strcmp(type, storage_types[i].name) == 0) {
            return storage_types[i].bytes;
        }
    }
    return 0;
}

static bool refuse_damage(struct machine *machine) {
    return FAIL(machine->error, SNUG_INVALID, "its pickle is damaged or cut short. Download or copy the file again.");
}

static bool take_bytes(struct machine *machine, uint64_t count, struct span *bytes) {
    if (count > (uint64_t)machine->rest.length) {
        return refuse_damage(machine);
    }
    *bytes = span_between(machine->rest, 0, (int64_t)count);
    machine->rest = span_between(machine->rest, (int64_t)count, machine->rest.length);
    return true;
}

/* Takes a little-endian number of `size` bytes. Only its low 8 bytes count. */
static bool take_number(struct machine *machine, uint64_t size, uint64_t *number) {
    struct span bytes;
    bool ok = take_bytes(machine, size, &bytes);
    *number = 0;
    for (int64_t i = 0; ok && i < min64(bytes.length, sizeof *number); i++) {
        *number |= (uint64_t)(uint8_t)bytes.text[i] << 8 * i;
    }
    return ok;
}

static bool take_line(struct machine *machine, struct span *line) {
    return take_bytes(machine, (uint64_t)span_find(machine->rest, 0, span_of("\n")), line) &&
           take_bytes(machine, 1, &(struct span){0});
}

static int64_t stack_size(const struct machine *machine) {
    return (int64_t)json_array_size(machine->stack);
}

/* The value `depth` below the top of the stack, or NULL. */
static json_t *peek(const struct machine *machine, int64_t depth) {
    return depth < stack_size(machine) ? json_array_get(machine->stack, (size_t)(stack_size(machine) - 1 - depth))
                                       : NULL;
}

/* Replaces the top `count` values by `value`, which it takes over. */
static bool replace(struct machine *machine, int64_t count, json_t *value) {
    for (int64_t i = 0; i < count; i++) {
        json_array_remove(machine->stack, (size_t)stack_size(machine) - 1);
    }
    return json_array_append_new(machine->stack, value) == 0 || FAIL_NO_MEMORY(machine->error);
}

/* Closes the last MARK, and counts the values above it. */
static bool count_marked(struct machine *machine, int64_t *count) {
    const size_t last = json_array_size(machine->marks) - 1;
    *count = stack_size(machine) - json_integer_value(json_array_get(machine->marks, last));
    return (json_array_remove(machine->marks, last) == 0 && *count >= 0) || refuse_damage(machine);
}

static bool take_step(struct machine *machine) {
    return ++machine->steps <= MAX_STEPS ||
           FAIL(machine->error, SNUG_INVALID, "its pickle is too large for a model's.");
}

/* Takes a step for each value within `value`. */
static bool measure(struct machine *machine, json_t *value, int depth) {
    bool ok = take_step(machine) && (depth < MAX_DEPTH || refuse_damage(machine));
    for (size_t i = 0; ok && i < json_array_size(value); i++) {
        ok = measure(machine, json_array_get(value, i), depth + 1);
    }
    for (void *at = json_object_iter(value); ok && at; at = json_object_iter_next(value, at)) {
        machine->steps += (int64_t)json_object_iter_key_len(at) / 64;
        ok = measure(machine, json_object_iter_value(at), depth + 1);
    }
    machine->steps += (int64_t)json_string_length(value) / 64;
    return ok;
}

/* A container gets copies of its items, so no pickle can make one hold itself or grow deeper afterwards. */
static json_t *copy_of(struct machine *machine, json_t *value) {
    json_t *copy = measure(machine, value, 0) ? json_deep_copy(value) : NULL;
    if (!copy && machine->error->status == SNUG_OK) {
        (void)FAIL_NO_MEMORY(machine->error);
    }
    return copy;
}

/* Adds the top `count` values to `container`, which is a list or a dict, and replaces them and `extra` more by it. */
static bool fill(struct machine *machine, json_t *container, int64_t count, int64_t extra) {
    const int64_t stride = json_is_object(container) ? 2 : 1;
    bool ok = (count + extra <= stack_size(machine) && count % stride == 0 &&
               (json_is_array(container) || json_is_object(container))) ||
              refuse_damage(machine);
    for (int64_t depth = count - stride; ok && depth >= 0; depth -= stride) {
        const json_t *key = stride == 2 ? peek(machine, depth + 1) : NULL;
        json_t *item = copy_of(machine, peek(machine, depth));
        machine->steps += (int64_t)json_string_length(key) / 64;
        ok = item && (key ? json_put(container, json_is_string(key) ? json_string_value(key) : "", item, machine->error)
                          : json_array_append_new(container, item) == 0 || FAIL_NO_MEMORY(machine->error));
    }
    return ok && replace(machine, count + extra, json_incref(container));
}

static bool push_tuple(struct machine *machine, int64_t count) {
    json_t *tuple = json_array();
    bool ok = (tuple || FAIL_NO_MEMORY(machine->error)) && fill(machine, tuple, count, 0);
    json_decref(tuple);
    return ok;
}

static bool push_string(struct machine *machine, uint64_t length_bytes) {
    uint64_t length = 0;
    struct span text;
    return take_number(machine, length_bytes, &length) && take_bytes(machine, length, &text) &&
           (utf8_valid_length(text.text, text.length) == text.length || refuse_damage(machine)) &&
           replace(machine, 0, json_stringn(text.text, (size_t)text.length));
}

/* A class or function is pushed as its name, and a storage's class as the name of its type. */
static bool push_global(struct machine *machine, struct span module, struct span name, int64_t replaced) {
    static const char *const callables[] = {ORDERED_DICT, PARAMETER, "torch._utils._rebuild_tensor",
                                            "torch._utils._rebuild_tensor_v2"};
    const struct label full =
        format_label("%.*s.%.*s", (int)min64(module.length, 45), module.text, (int)min64(name.length, 45), name.text);
    for (int i = 0; i < COUNT_OF(storage_types); i++) {
        if (strcmp(full.text, storage_types[i].class_name) == 0) {
            return replace(machine, replaced, json_string(storage_types[i].name));
        }
    }
    return name_index(full.text, callables, COUNT_OF(callables)) >= 0
               ? replace(machine, replaced, json_string(full.text))
               : FAIL(
                     machine->error, SNUG_INVALID,
                     "its pickle asks for %s, and snug reads only tensors. Loading it in Python could run any code. If "
                     "you trust the file, save the model as safetensors.",
                     full.text);
}

static struct span string_at(const struct machine *machine, int64_t depth) {
    return span_of(json_is_string(peek(machine, depth)) ? json_string_value(peek(machine, depth)) : "");
}

/* Python 2 pickles an OrderedDict with a list of its items as the argument. */
static bool push_dict(struct machine *machine, const json_t *items) {
    json_t *dict = json_object();
    bool ok = dict || FAIL_NO_MEMORY(machine->error);
    for (size_t i = 0; ok && i < json_array_size(items); i++) {
        const char *key = json_string_value(json_array_get(json_array_get(items, i), 0));
        json_t *value = json_array_get(json_array_get(items, i), 1);
        ok = ((key && value) || refuse_damage(machine)) && (value = copy_of(machine, value)) &&
             json_put(dict, key, value, machine->error);
    }
    ok = ok && replace(machine, 2, json_incref(dict));
    json_decref(dict);
    return ok;
}

/* Replaces a callable and its arguments by what it would make. */
static bool reduce(struct machine *machine) {
    const struct span callable = string_at(machine, 1);
    json_t *arguments = peek(machine, 0);
    if (spans_equal(callable, span_of(ORDERED_DICT))) {
        return push_dict(machine, json_array_get(arguments, 0));
    }
    const bool is_parameter = spans_equal(callable, span_of(PARAMETER));
    if (callable.length == 0 || json_array_size(arguments) < (is_parameter ? 1 : TENSOR_STRIDES)) {
        return refuse_damage(machine);
    }
    json_t *made = copy_of(machine, is_parameter ? json_array_get(arguments, 0) : arguments);
    return made && replace(machine, 2, made) &&
           (is_parameter || json_array_insert_new(made, TENSOR_MARK, json_string(PICKLED_TENSOR)) == 0 ||
            FAIL_NO_MEMORY(machine->error));
}

static bool remember(struct machine *machine, uint64_t index) {
    return (peek(machine, 0) || refuse_damage(machine)) &&
           json_put(machine->memo, format_label("%" PRIu64, index).text, json_incref(peek(machine, 0)), machine->error);
}

static bool recall(struct machine *machine, uint64_t index) {
    json_t *value = json_object_get(machine->memo, format_label("%" PRIu64, index).text);
    return value ? replace(machine, 0, json_incref(value)) : refuse_damage(machine);
}

static bool push_scalar(struct machine *m, int opcode) {
    uint64_t number = 0;
    switch (opcode) {
    case NONE:
    case BINFLOAT:
        return take_number(m, opcode == NONE ? 0 : 8, &number) && replace(m, 0, json_null());
    case NEWTRUE:
    case NEWFALSE:
        return replace(m, 0, json_boolean(opcode == NEWTRUE));
    case BININT:
    case BININT1:
    case BININT2:
        return take_number(m,
                           opcode == BININT1   ? 1
                           : opcode == BININT2 ? 2
                                               : 4,
                           &number) &&
               replace(m, 0, json_integer((int32_t)number));
    case LONG1:
        return take_number(m, 1, &number) && take_number(m, number, &number) &&
               replace(m, 0, json_integer((json_int_t)number));
    case BINUNICODE:
    case BINSTRING:
        return push_string(m, 4);
    case SHORT_BINUNICODE:
    case SHORT_BINSTRING:
        return push_string(m, 1);
    default:
        return FAIL(m->error, SNUG_INVALID, "its pickle has the opcode 0x%02X, which no file of tensors needs.",
                    opcode);
    }
}

static bool run_opcode(struct machine *m, int opcode) {
    uint64_t number = 0;
    int64_t count = 0;
    struct span texts[2];
    switch (opcode) {
    case PROTO:
    case FRAME:
        return take_number(m, opcode == PROTO ? 1 : 8, &number);
    case MARK:
        return json_array_append_new(m->marks, json_integer(stack_size(m))) == 0 || FAIL_NO_MEMORY(m->error);
    case EMPTY_DICT:
        return replace(m, 0, json_object());
    case EMPTY_LIST:
    case EMPTY_TUPLE:
        return push_tuple(m, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return push_tuple(m, opcode - TUPLE1 + 1);
    case TUPLE:
        return count_marked(m, &count) && push_tuple(m, count);
    case APPEND:
    case SETITEM:
        count = opcode == APPEND ? 1 : 2;
        return fill(m, peek(m, count), count, 1);
    case APPENDS:
    case SETITEMS:
        return count_marked(m, &count) && fill(m, peek(m, count), count, 1);
    case GLOBAL:
    case INST:
        return take_line(m, &texts[0]) && take_line(m, &texts[1]) && push_global(m, texts[0], texts[1], 0);
    case STACK_GLOBAL:
        return (stack_size(m) >= 2 || refuse_damage(m)) && push_global(m, string_at(m, 1), string_at(m, 0), 2);
    case REDUCE:
        return reduce(m);
    case BUILD: /* sets attributes, such as the versions of a state dict's modules */
        return peek(m, 1) ? replace(m, 2, json_incref(peek(m, 1))) : refuse_damage(m);
    case BINPERSID:
        return true;
    case MEMOIZE:
        return remember(m, json_object_size(m->memo));
    case BINPUT:
    case LONG_BINPUT:
        return take_number(m, opcode == BINPUT ? 1 : 4, &number) && remember(m, number);
    case BINGET:
    case LONG_BINGET:
        return take_number(m, opcode == BINGET ? 1 : 4, &number) && recall(m, number);
    default:
        return push_scalar(m, opcode);
    }
}

json_t *pickle_read(struct span *bytes, snug_error *error) {
    snug_error failure = {0};
    struct machine machine = {*bytes, json_array(), json_array(), json_object(), .error = &failure};
    uint64_t opcode = 0;
    bool ok = (machine.stack && machine.marks && machine.memo) || FAIL_NO_MEMORY(&failure);
    while (ok && (ok = take_number(&machine, 1, &opcode)) && opcode != STOP) {
        ok = take_step(&machine) && run_opcode(&machine, (int)opcode);
    }
    ok = ok && (stack_size(&machine) == 1 || refuse_damage(&machine));
    json_t *result = ok ? json_incref(peek(&machine, 0)) : NULL;
    *error = ok ? *error : failure;
    *bytes = machine.rest;
    json_decref(machine.stack);
    json_decref(machine.marks);
    json_decref(machine.memo);
    return result;
}
