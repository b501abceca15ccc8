/* Resolves the data options: which files are read, how their records are read, and how much memory reading may take. */
#pragma once

#include "app/options/options.h"
#include "tasks/task.h"

/* The reader's settings. `spare_bytes` is the memory that it may take for long records and decompression. */
struct read_settings reading_of(const snug_options *options, int64_t spare_bytes, const snug_observer *observer);
/* As reading_of, with the task's default for each field that the options do not name. */
struct read_settings reading_for_task(const snug_options *options, const struct task *task, int64_t spare_bytes,
                                      const snug_observer *observer);

/* Whether --data is a translation memory, by its name or by --data-format. */
bool options_name_tmx(const snug_options *options);
/* Whether any option says that the data is pairs of a source and a target text. */
bool options_name_pairs(const snug_options *options);
/* Whether any option says that the data is pairs or conversations, from which a decoder-only model learns answers. */
bool options_name_answers(const snug_options *options);
/* Fails if the options ask for a kind of data that the model cannot take. `model` is its name, for the message. */
MUST_CHECK bool check_kind_of_data(const snug_options *options, bool has_encoder, const char *model, snug_error *error);

/* What the first record of the data is. It is unknown for a pipe, which can be read only once, and for a missing file.
 */
enum first_record { FIRST_IS_UNKNOWN, FIRST_IS_UNREADABLE, FIRST_IS_TEXT, FIRST_IS_CONVERSATION };

/* Tries to read the first record of --data. Bad input is no error here: the real reading reports it later. */
MUST_CHECK bool try_first_record(const snug_options *options, struct read_settings reading, enum first_record *first,
                                 snug_error *error);
/* If the options leave the kind of data open and the first file of --data holds chats, sets --chat, and for preferences
 * --task dpo. Records that are just a prompt and an answer get --source-field and --target-field instead: for an
 * encoder-decoder, with --chat false, and, unless they are Alpaca's, for a decoder that has no chat template.
 * `tokenizer` is the path of the model's tokenizer.json: empty if that is still to be learned, and NULL if there is no
 * model. */
MUST_CHECK bool resolve_kind_of_data(snug_options *options, bool has_encoder, const char *tokenizer, snug_error *error);
/* For DPO: sets --chat if the model has a chat template, or if the first record of `data` is chats. */
MUST_CHECK bool resolve_layout_of_preferences(snug_options *options, const snug_options *data, const char *tokenizer,
                                              snug_error *error);
/* For a decoder: sets --chat if the model has a chat template and the options name TRL's fields, prompt and completion.
 * Such records are then laid out alike whether or not their fields are named. */
MUST_CHECK bool resolve_named_completions(snug_options *options, const char *tokenizer, snug_error *error);

/* Lists files that are aligned line by line. There must be a target file for each source file, or with
 * `allows_references` several for a single source. `names` are the names of the two options, for messages. */
MUST_CHECK bool inputs_of_aligned(struct inputs *inputs, const struct option *sources, const struct option *targets,
                                  const char *const names[2], bool allows_references, snug_error *error);
/* Lists the files of --data, or of --source and --target, or else standard input. It refuses a token store (the output
 * of snug prepare), which holds no text. */
MUST_CHECK bool inputs_of_data(struct inputs *inputs, const snug_options *options, snug_error *error);
/* Lists the training files and the validation files of a run, and warns if a file is in both. */
MUST_CHECK bool inputs_of_training(struct inputs *train, struct inputs *valid, const snug_options *options,
                                   const snug_observer *observer, snug_error *error);
/* The memory that libraries keep after a run has read its files, such as DuckDB for Parquet. */
int64_t bytes_kept_after_reading(const snug_options *options);

/* For a command that runs no model, and so has no memory plan: `spare_bytes` gets what is left of --memory, or else of
 * the free memory, after `needed_bytes` and the process's own reserve. Fails with SNUG_NO_FIT if they do not fit. */
MUST_CHECK bool spare_memory(const snug_options *options, int64_t needed_bytes, int64_t *spare_bytes,
                             snug_error *error);
/* As spare_memory, but within `budget` bytes, such as the host memory that a plan allows. */
MUST_CHECK bool spare_within(int64_t budget, const snug_options *options, int64_t needed_bytes, int64_t *spare_bytes,
                             snug_error *error);
