/* The CUDA stand-in's parser of PTX. It expects NVRTC's layout: one statement on a line. */
#include "ptx.h"

#include <ctype.h>
#include <stdio.h>

enum { MAX_SYMBOLS = 8192, MAX_CONSTANTS = 4096 };

/* A name and its value: a family of registers and its first register, a variable and its address, or a label and its
 * instruction. */
struct symbol {
    const char *name;
    int value;
};

struct parser {
    cuda_function function;
    struct symbol symbols[MAX_SYMBOLS];
    int symbol_count;
    int capacity;
    const char **targets; /* each instruction's branch label */
};

static bool starts(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool define(struct parser *parser, const char *name, int value) {
    parser->symbols[parser->symbol_count++] = (struct symbol){name, value};
    return parser->symbol_count < MAX_SYMBOLS || fault("too many symbols");
}

static int look_up(const struct parser *parser, const char *name, size_t length) {
    for (const struct symbol *symbol = parser->symbols; symbol < parser->symbols + parser->symbol_count; symbol++) {
        if (strncmp(symbol->name, name, length) == 0 && !symbol->name[length]) {
            return symbol->value;
        }
    }
    return fault("an unknown name: %s", name);
}

static int constant_register(cuda_function function, uint64_t value) {
    for (int i = 0; i < function->constant_count; i++) {
        if (function->constants[i].value == value) {
            return function->constants[i].holder;
        }
    }
    if (function->constant_count == MAX_CONSTANTS) {
        return fault("too many constants");
    }
    function->constants[function->constant_count++] = (struct constant){function->register_count, value};
    return function->register_count++;
}

static int register_of(struct parser *parser, const char *word) {
    size_t length = strlen(word);
    if (strcmp(word, "%tid.x") == 0) {
        return REGISTER_THREAD;
    }
    if (strcmp(word, "tmp") == 0) {
        return REGISTER_UNWANTED;
    }
    if (starts(word, "%ctaid.") || starts(word, "%nctaid.")) {
        return (word[1] == 'n' ? REGISTER_GROUPS : REGISTER_GROUP) + (word[length - 1] - 'x');
    }
    if (word[0] == '%') {
        size_t letters = strcspn(word, "0123456789");
        return look_up(parser, word, letters) + (int)strtol(word + letters, NULL, 10);
    }
    uint64_t value = starts(word, "0f")                                  ? strtoull(word + 2, NULL, 16)
                     : isdigit((unsigned char)word[0]) || word[0] == '-' ? strtoull(word, NULL, 0)
                                                                         : (uint64_t)look_up(parser, word, length);
    return constant_register(parser->function, value);
}

/* Parses an instruction's operands. Braces and brackets only group: their contents count as operands, in order. */
static bool parse_operands(struct parser *parser, char *text, struct instruction *instruction) {
    char *place = NULL;
    for (char *word = strtok_r(text, " \t,{}[]|;", &place); word; word = strtok_r(NULL, " \t,{}[]|;", &place)) {
        char *plus = strchr(word, '+');
        if (plus) {
            *plus = '\0';
            instruction->offset = strtoll(plus + 1, NULL, 0);
        }
        if (instruction->action == ACTION_BRANCH) {
            parser->targets[parser->function->instruction_count] = word;
        } else if (instruction->operand_count < MAX_OPERANDS) {
            instruction->operands[instruction->operand_count++] = register_of(parser, word);
        }
    }
    return status() == 0;
}

static bool parse_instruction(struct parser *parser, char *line) {
    cuda_function function = parser->function;
    struct instruction instruction = {0};
    if (*line == '@') {
        instruction.guard_is_negated = line[1] == '!';
        instruction.guard = register_of(parser, strsep(&line, " ") + 1 + instruction.guard_is_negated);
    }
    const char *opcode = strsep(&line, " \t;");
    if (!line || !ptx_decode(opcode, &instruction)) {
        return fault("a line that is not understood: %s", opcode);
    }
    if (starts(opcode, "mov.") && strchr(line, '{')) {
        instruction.action = strchr(line, '{') < strchr(line, ',') ? ACTION_SPLIT : ACTION_JOIN;
    }
    if (!parse_operands(parser, line, &instruction)) {
        return false;
    }
    function->instructions[function->instruction_count++] = instruction;
    return true;
}

/* Parses a declaration such as ".param .align 8 .b8 name[24]", ".param .u64 name" or a ".shared" array, and returns the
 * variable's address. */
static int lay_out_variable(struct parser *parser, char *line, int *end) {
    char *name = strrchr(line, ' ') + 1;
    char *bracket = strchr(name, '[');
    int bytes = bracket ? (int)strtol(bracket + 1, NULL, 10) : 8;
    int start = (int)round_up(*end, strstr(line, ".align") ? strtol(strstr(line, ".align") + 6, NULL, 10) : 8);
    name[strcspn(name, "[,;")] = '\0';
    *end = start + bytes;
    define(parser, name, start);
    return start;
}

static bool parse_directive(struct parser *parser, char *line) {
    cuda_function function = parser->function;
    if (starts(line, ".param") && function->parameter_count < MAX_PARAMETERS) {
        int index = function->parameter_count++;
        function->parameter_ends[index] = index > 0 ? function->parameter_ends[index - 1] : 0;
        function->parameter_starts[index] = lay_out_variable(parser, line, &function->parameter_ends[index]);
        return function->parameter_ends[index] <= MAX_PARAMETER_BYTES || fault("a limit: too many parameters");
    }
    if (starts(line, ".shared")) {
        lay_out_variable(parser, line, &function->shared_bytes);
        return function->shared_bytes <= MAX_SHARED_BYTES ||
               fault("a limit: %s has %d bytes of shared memory", function->name, function->shared_bytes);
    }
    if (starts(line, ".reg") && strchr(line, '<')) {
        char *count = strchr(line, '<');
        *count++ = '\0';
        int first = function->register_count;
        function->register_count += (int)strtol(count, NULL, 10);
        return define(parser, strchr(line, '%'), first);
    }
    if (starts(line, ".maxntid")) {
        function->max_threads = (int)strtol(line + strlen(".maxntid"), NULL, 10);
        return true;
    }
    return starts(line, ".minnctapersm") || starts(line, ".pragma") || fault("an unknown directive: %s", line);
}

static void begin_function(struct parser *parser, const char *name, cuda_function *first) {
    cuda_function function = zeroed(1, sizeof *function);
    *function = (struct CUfunc_st){.register_count = FIRST_FREE_REGISTER, .max_threads = 1024, .next = *first};
    snprintf(function->name, sizeof function->name, "%.*s", (int)strcspn(name, "("), name);
    function->instructions = zeroed(parser->capacity + 1, sizeof(struct instruction));
    function->constants = zeroed(MAX_CONSTANTS, sizeof(struct constant));
    *first = parser->function = function;
    parser->symbol_count = 0;
}

static bool end_function(struct parser *parser) {
    for (int i = 0; i < parser->function->instruction_count; i++) {
        struct instruction *instruction = &parser->function->instructions[i];
        if (instruction->action == ACTION_BRANCH) {
            instruction->offset = look_up(parser, parser->targets[i], strlen(parser->targets[i]));
        }
    }
    parser->function = NULL;
    return status() == 0;
}

static bool parse_line(struct parser *parser, char *line, cuda_function *first) {
    line += strspn(line, " \t");
    if (!*line || starts(line, "//") || strcmp(line, "{") == 0 || strcmp(line, ")") == 0) {
        return true;
    }
    if (starts(line, "{ .reg .b32 tmp; ") || starts(line, "{ .reg .b16 tmp; ")) {
        line = strchr(line, ';') + 2;
    }
    if (parser->function) {
        char *colon = strchr(line, ':');
        if (colon) {
            *colon = '\0';
            return define(parser, line, parser->function->instruction_count);
        }
        return *line == '}'   ? end_function(parser)
               : *line == '.' ? parse_directive(parser, line)
                              : parse_instruction(parser, line);
    }
    if (starts(line, ".visible .entry ")) {
        begin_function(parser, line + strlen(".visible .entry "), first);
        return true;
    }
    if (starts(line, ".target sm_")) {
        return strtol(line + strlen(".target sm_"), NULL, 10) <= current_generation() ||
               fault("a limit: sm_%d does not run %s", current_generation(), line);
    }
    return starts(line, ".version") || starts(line, ".address_size") || fault("an unknown directive: %s", line);
}

bool ptx_parse(char *text, cuda_function *first) {
    struct parser *parser = zeroed(1, sizeof *parser);
    for (const char *at = text; (at = strchr(at, ';')); at++) {
        parser->capacity++;
    }
    parser->targets = zeroed(parser->capacity, sizeof *parser->targets);
    bool ok = true;
    for (char *line = NULL; ok && (line = strsep(&text, "\n"));) {
        ok = parse_line(parser, line, first);
    }
    free((void *)parser->targets);
    free(parser);
    return ok;
}
