/* The options of every command, as the user gave them. One table (table.c) defines the flags, the keys of a run file
 * (options in YAML), --help, the reference page and the rules for resuming. To add an option, add a field here and a
 * row there. */
#pragma once

#include "base/buffer.h"
#include "base/format.h"
#include "base/json.h"
#include "base/names.h"

/* Bits, so that an option can list the commands that take it. */
enum command {
    COMMAND_TRAIN = 1,
    COMMAND_EVAL = 2,
    COMMAND_GENERATE = 4,
    COMMAND_PEEK = 8,
    COMMAND_TOKENIZE = 16,
    COMMAND_TRANSLATE = 32,
    COMMAND_SCORE = 64,
    COMMAND_IMPORT = 128,
    COMMAND_EXPORT = 256,
    COMMAND_DOCTOR = 512,
    COMMAND_PLAN = 1024,  /* marks the extra options of snug plan, whose own `command` is COMMAND_TRAIN */
    COMMAND_BENCH = 2048, /* marks the extra options of snug bench, whose own `command` is COMMAND_TRAIN */
    COMMAND_REPORT = 4096,
    COMMAND_CHAT = 8192,
    COMMAND_CLASSIFY = 16384,
    COMMAND_EMBED = 32768,
    ANY_COMMAND = 65535,
};

/* The value of one option. Its `enum option_type` says which field holds the value. */
struct option {
    bool given; /* the user set it, even if only to "auto" */
    bool known; /* it has a value: from the user, the table's default, or a default computed later */
    int64_t integer;
    double real;
    struct names texts;
};

struct snug_options {
    enum command command;
    int takes; /* `enum command` bits: the command accepts the rows that have any of them */
    char command_name[16];
    bool resumes;            /* --out has a checkpoint, and omitted options were filled in from that run's run.yml */
    bool has_paired_corpora; /* the first corpus of --corpora has been found to hold pairs */
    struct option config, hyp, ref, runs;
    struct option arch, model, context, dropout, dropout_after, layers, width, heads, ffn, vocab_size, vocabularies,
        tie_embeddings;
    struct option data, source, target, data_format, text_field, source_field, target_field, header, documents,
        encoding;
    struct option corpora, clean, flagged, source_language, target_language, data_kind, bad_records, alignment, all,
        chat, chat_template, template_args, system;
    struct option task, label_field, label_type, negative_field, head_rate_factor, dpo_beta;
    struct option tokenizer, add_tokens, source_vocabulary, target_vocabulary, source_tokenization, target_tokenization;
    struct option valid, valid_source, valid_target, valid_share, eval_every, best, patience, min_improvement;
    struct option batch_tokens, batch_examples, optimizer, beta1, beta2, learning_rate, schedule, warmup, weight_decay;
    struct option adamw_rate_factor, early_decay, clip, label_smoothing, seed;
    struct option lora, lora_alpha, lora_dropout, lora_targets, freeze, quantize, quantize_embeddings;
    struct option steps, tokens, epochs, minutes;
    struct option prompt, max_tokens, temperature, top_k, top_p, repetition_penalty;
    struct option beam, n_best, scores, placeholders, length_penalty, prefix, bleu_tokenize;
    struct option precision, device, threads, memory, host_memory, micro_batch_tokens, recompute, offload, spill_dir;
    struct option parallel, timeout;
    struct option hardware, host, price, profile;
    struct option out, save_every, keep, average;
    struct option destination, format, stored_precision, stored_quantization, page;
};

/* The values of some OPTION_CHOICE options, in the order of their words in the table. */
enum { TASK_AUTO, TASK_TEXT, TASK_PAIRS, TASK_CHAT, TASK_CLASSIFY, TASK_EMBED, TASK_DPO };
enum { PRECISION_AUTO, PRECISION_FP32, PRECISION_BF16, PRECISION_FP16, PRECISION_INT8 };
enum { QUANTIZE_NONE, QUANTIZE_INT8, QUANTIZE_NF4 };
enum { EMBEDDINGS_AUTO, EMBEDDINGS_NONE, EMBEDDINGS_INT8, EMBEDDINGS_NF4 };
enum { OFFLOAD_AUTO, OFFLOAD_NONE };
enum { ALIGNMENT_CHECK, ALIGNMENT_TRUST };
enum { ANSWER_AUTO, ANSWER_YES, ANSWER_NO }; /* of every option with the words auto|yes|no */

enum option_type {
    OPTION_INTEGER,
    OPTION_SIZE, /* bytes, in `integer` */
    OPTION_REAL,
    OPTION_CHOICE,       /* `integer` is the index among the words of `value_name` */
    OPTION_TEXT,         /* stored in `texts`, as are all the types below */
    OPTION_NAME_OR_PATH, /* a path if it has a slash or a dot and the file exists */
    OPTION_MODE_OR_PATH, /* a path if it has a slash or a dot */
    OPTION_PATH_OR_HUB,  /* a path, unless it is a name on the Hugging Face hub */
    OPTION_PATH,
    OPTION_PATHS
};

/* What happens when a resuming command changes an option. The changes that are allowed are also recorded. */
enum resume_rule {
    RESUME_SAME,         /* a change is refused */
    RESUME_SAME_CONTENT, /* the file may move, but not change */
    RESUME_UPDATES,      /* allowed; it affects only the updates that are still to be made */
    RESUME_ENDING,       /* allowed; it can also change the model and the checkpoints of a finished run */
    RESUME_MACHINE,      /* allowed; a command that omits it gets the default, and not the recorded value */
    RESUME_IGNORED       /* neither compared nor recorded as a change */
};

/* Groups of mutually exclusive options. Two `is_side` options of a group, such as --source and --target, may be given
 * together. */
enum exclusive_group {
    EXCLUSIVE_NONE,
    EXCLUSIVE_MODEL,
    EXCLUSIVE_DATA,
    EXCLUSIVE_FIELD,
    EXCLUSIVE_VALIDATION,
    EXCLUSIVE_BATCH,
    EXCLUSIVE_LENGTH
};

struct option_row {
    const char *name;
    size_t offset; /* of its `struct option` in snug_options */
    enum option_type type;
    int commands;              /* `enum command` bits */
    const char *value_name;    /* for --help. The words of a choice are separated by | */
    const char *default_value; /* the default; "auto" if it is worked out, NULL if there is none */
    double low;                /* a number must lie from `low` to `high` */
    double high;
    enum resume_rule resume;
    enum exclusive_group exclusive_group;
    const char *group; /* the heading in --help that starts with this row, or NULL */
    const char *help;
    const char *earlier_value; /* what a run from before this option existed had, if that is not the default */
    bool is_side;              /* it names the source or the target of sentence pairs */
    bool is_per_device;        /* training takes a comma-separated value per device; a list of sizes goes in `texts` */
    bool repeats;              /* it may be given several times, and each adds to `texts` */
    bool is_corpus;            /* each value is a YAML mapping that describes a corpus (corpus.h) */
    bool is_large;             /* its number may end in k, M, B or T */
};

extern const struct option_row option_table[];
extern const int option_count;

/* Loops over the rows that have any of the `enum command` bits in `mask`. */
#define EACH_OPTION(row, mask)                                                                                         \
    for (const struct option_row *(row) = option_table; (row) < option_table + option_count; (row)++)                  \
        if ((row)->commands & (mask))

static inline const struct option *option_of(const snug_options *options, const struct option_row *row) {
    return (const struct option *)((const char *)options + row->offset);
}

/* A batch size of this many examples or more was probably meant as a number of tokens. */
enum { TOKEN_LIKE_BATCH = 1000 };

/* The `value_name` of a switch: an option whose flag needs no value, and means true. */
#define SWITCH_CHOICES "false|true"

static inline bool option_is_switch(const struct option_row *row) {
    return strcmp(row->value_name, SWITCH_CHOICES) == 0;
}

static inline bool option_is_list(const struct option_row *row) {
    return row->type == OPTION_PATHS || row->repeats;
}

/* Whether --hardware or --host asks to plan for a machine from the built-in hardware catalogue, and not for this
 * one. */
static inline bool options_name_machine(const snug_options *options) {
    return options->hardware.known || options->host.known;
}

/* The first text of a textual option, or NULL. */
static inline const char *option_text(const struct option *option) {
    return option->texts.count > 0 ? option->texts.items[0] : NULL;
}

static inline bool options_give_length(const snug_options *options) {
    return options->steps.known || options->tokens.known || options->epochs.known || options->minutes.known;
}

static inline bool options_name_data(const snug_options *options) {
    return options->data.known || options->source.known || options->target.known || options->corpora.known;
}

/* Whether snug is to choose the architecture. */
static inline bool options_leave_arch_open(const snug_options *options) {
    return options->arch.known ? strcmp(option_text(&options->arch), "auto") == 0 : !options->model.known;
}

/* Whether the run starts from random weights. A plan for LoRA may name an --arch, which stands for a published model.
 */
static inline bool options_pretrain(const snug_options *options) {
    return !options->model.known && !options->lora.known;
}

static inline struct option *option_field(snug_options *options, const struct option_row *row) {
    return (struct option *)((char *)options + row->offset);
}

/* Makes a deep copy, which the caller frees with snug_options_free. */
MUST_CHECK snug_options *options_copy(const snug_options *options, snug_error *error);

/* Both functions give the option `value` unless it has a value already, and return the value that it then has. */
int64_t option_default_integer(struct option *option, int64_t value);
double option_default_real(struct option *option, double value);

/* The row called `name` that has any of the `enum command` bits in `mask`, or NULL. */
const struct option_row *option_lookup(int mask, const char *name);
/* Finds an option of the command. If there is none, returns NULL with an error that suggests what was meant. Here and
 * below, `dashes` is what messages put before a name: "--" for a flag, or "" for a key of a run file. */
MUST_CHECK const struct option_row *option_find(const snug_options *options, const char *name, const char *dashes,
                                                snug_error *error);
/* The option that has a value and may not be given together with `row`, or NULL. */
const struct option_row *option_conflict(const snug_options *options, const struct option_row *row);
/* Parses `text`, checks for a conflict with other options, and marks the option as given by the user. */
MUST_CHECK bool option_set(snug_options *options, const struct option_row *row, const char *text, const char *dashes,
                           snug_error *error);
/* Fails if a caller of the library made the options for another command. */
MUST_CHECK bool options_require(const snug_options *options, enum command command, snug_error *error);

/* Whether the option's value `text` is a path and not a name. `path` is where the file would be if it is a path, such
 * as `text` resolved against a run file's folder. */
bool option_is_path(const struct option_row *row, const char *text, const char *path);
/* Word `index` of the row's `value_name`, such as "b" of "a|b|c", or "" past the last word. */
struct label option_choice(const struct option_row *row, int64_t index);
/* Fails with "must be a, b or c", for the words of the row's `value_name`. */
bool option_fail_choices(const struct option_row *row, snug_error *error);
/* Reads `text` by the option's type. An error says what was expected, but names no option. */
MUST_CHECK bool option_parse(const struct option_row *row, const char *text, struct option *option, snug_error *error);
/* The bytes that a per-device option gives to device `index`: the entry of a list, or the single size for all. */
int64_t option_size_at(const struct option *option, int64_t index);
/* Value `index` of a numeric option that was given several times. */
double option_real_at(const struct option *option, int64_t index);
/* Appends the value as YAML that option_parse reads back. Paths are made absolute. */
void option_append_value(struct buffer *text, const struct option_row *row, const struct option *option);
/* The text of option_append_value as a JSON string, or NULL if memory runs out. */
json_t *option_json(const struct option_row *row, const struct option *option);

/* Whether the name ends in .yml or .yaml, in lower case. After --data, such a name is the run file and not more data.
 */
bool is_run_file_name(const char *path);

/* Appends the run.yml of a run folder: every option of the command that has a value. */
void options_append_run_file(struct buffer *text, const snug_options *options);
/* Appends one option's help text and its default, on one line. */
void option_append_help(struct buffer *text, const struct option_row *row);
/* Appends the options of these `enum command` bits under their headings, wrapped as --help prints them. */
void options_append_help(struct buffer *text, int commands);
