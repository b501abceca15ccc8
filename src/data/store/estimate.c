/* Estimates the size of a corpus in tokens from the start of its files, so that snug plan can predict a run's time. */
#include "data/store/estimate.h"

#include "data/records/conversation.h"
#include "data/store/pairs.h"
#include "data/store/preview.h"

#include <math.h>
#include <stdlib.h>

/* How much is read of each combination of file format and compression, and how much of that text is tokenized, for the
 * sources and for the targets each. */
#define MAX_READ_BYTES (16 * MIB)
#define MAX_ENCODED_BYTES (512 * KIB)

/* Without the model's template, each message is assumed to get as many tokens as ChatML adds. */
enum { TOKENS_PER_MESSAGE = 5 };

/* Without a tokenizer, a token of English is assumed to hold BYTES_PER_BIT x log2(vocabulary size) bytes. That gives
 * 3.6 bytes with a vocabulary of 8,192, and 4.4 with GPT-2's. */
static const double BYTES_PER_BIT = 0.28;

struct text_totals {
    int64_t bytes;
    int64_t added_tokens;
    int64_t encoded_bytes;
    int64_t encoded_tokens;
};

struct survey {
    struct encoders encoders; /* empty without a tokenizer, or if `preview` is used */
    struct token_list ids;
    struct preview *preview; /* lays out chats by the model's own template; NULL if there is none to use */
    int64_t record_bytes;    /* of the records that were read, and of the first ones, which `preview` was given */
    int64_t previewed_bytes;
    struct text_totals sides[LANGUAGES];
    int64_t pairs;
    int64_t position;
};

bool estimate_store(const char *path, int64_t context, struct data_size *size, snug_error *error) {
    struct store store;
    enum sealed_state state = store_open(&store, path, error);
    bool ok = state == SEALED_INTACT;
    error->status = state == SEALED_DAMAGED ? SNUG_INVALID : error->status;
    ok = ok && store_data_size(&store, context, size, error);
    store_close(&store);
    return ok && (size->targets > 0 || FAIL(error, SNUG_INVALID, "%s has no tokens to train on.", path));
}

static bool add_text(struct survey *survey, enum language language, struct span text, int added_tokens,
                     snug_error *error) {
    struct text_totals *totals = &survey->sides[language];
    totals->bytes += text.length;
    totals->added_tokens += added_tokens;
    if (!survey->encoders.of[language] || totals->encoded_bytes >= MAX_ENCODED_BYTES) {
        return true;
    }
    survey->ids.count = 0;
    bool ok = encode(survey->encoders.of[language], text, &survey->ids, error);
    totals->encoded_bytes += text.length;
    totals->encoded_tokens += survey->ids.count;
    return ok;
}

static bool see_piece(void *context, const struct document_piece *piece, snug_error *error) {
    struct survey *survey = context;
    bool is_pair = piece->fields[1].length > 0;
    bool ok = true;
    survey->pairs += is_pair || piece->is_conversation || piece->label.text;
    if (survey->preview) {
        bool is_previewed = survey->previewed_bytes < 2 * MAX_ENCODED_BYTES;
        survey->record_bytes += piece->fields[0].length + piece->fields[1].length;
        survey->previewed_bytes = is_previewed ? survey->record_bytes : survey->previewed_bytes;
        ok = !is_previewed || preview_add(survey->preview, piece, error);
    } else if (piece->is_conversation) {
        struct chat_message message;
        struct buffer scratch = {0};
        for (struct span rest = piece->fields[0]; ok && conversation_take(&rest, &message, &scratch);) {
            bool is_answer = message.is_trained;
            survey->sides[LANGUAGE_SOURCE].added_tokens += TOKENS_PER_MESSAGE - is_answer;
            ok = add_text(survey, is_answer ? LANGUAGE_TARGET : LANGUAGE_SOURCE, message.text, is_answer, error);
        }
        ok = ok && buffer_check(&scratch, error);
        buffer_free(&scratch);
    } else {
        ok = (!is_pair || add_text(survey, LANGUAGE_SOURCE, piece->fields[0], 1, error)) &&
             add_text(survey, LANGUAGE_TARGET, piece->fields[is_pair], piece->ends_document, error);
    }
    return ok && (survey->position < MAX_READ_BYTES || FAIL(error, SNUG_STOPPED, "enough."));
}

static double tokens_of(const struct text_totals *totals, int64_t vocabulary) {
    double per_byte = totals->encoded_bytes > 0 ? (double)totals->encoded_tokens / (double)totals->encoded_bytes
                                                : 1 / (BYTES_PER_BIT * log2((double)max64(vocabulary, 256)));
    return (double)totals->added_tokens + per_byte * (double)totals->bytes;
}

/* Moves the preview's counts, times `scale`, into `size`. */
static void add_previewed(struct survey *survey, double scale, struct data_size *size) {
    struct counts *counts = &survey->preview->counts;
    size->targets += llround(scale * (double)counts->target_tokens[SUBSET_TRAIN]);
    size->all_tokens += llround(scale * (double)counts->tokens[SUBSET_TRAIN]);
    size->pairs += llround(scale * (double)counts->pairs[SUBSET_TRAIN]);
    *counts = (struct counts){0};
}

static bool add_sample(struct survey *survey, const struct inputs *inputs, struct read_settings reading,
                       int64_t vocabulary, struct data_size *size, snug_error *error) {
    *survey = (struct survey){survey->encoders, survey->ids, survey->preview};
    reading.position = &survey->position;
    bool is_whole = read_documents(inputs, &reading, see_piece, survey, &(struct read_counts){0}, error);
    double scale = is_whole ? 1 : (double)inputs_bytes(inputs) / (double)max64(survey->position, 1);
    if (survey->preview) {
        add_previewed(survey, scale * (double)survey->record_bytes / (double)max64(survey->previewed_bytes, 1), size);
    } else {
        int64_t targets = llround(scale * tokens_of(&survey->sides[LANGUAGE_TARGET], vocabulary));
        size->targets += targets;
        size->all_tokens += targets + llround(scale * tokens_of(&survey->sides[LANGUAGE_SOURCE], vocabulary));
        size->pairs += llround(scale * (double)survey->pairs);
    }
    return is_whole || error->status == SNUG_STOPPED;
}

static struct label kind_of(const struct input *input) {
    return format_label("%d%s", format_by_name(input->path), compression_by_name(input->path));
}

static int compare_kinds(const void *a, const void *b) {
    int order = strcmp(kind_of(a).text, kind_of(b).text);
    return order ? order : strcmp(((const struct input *)a)->path, ((const struct input *)b)->path);
}

/* Formats and compressions differ in their tokens per byte, so each is sampled separately. Aligned files (parallel
 * text, with a source file and a target file) are read together. */
static bool sample_each_kind(struct survey *survey, struct inputs *inputs, const struct read_settings *reading,
                             int64_t vocabulary, struct data_size *size, snug_error *error) {
    if (inputs->columns > 0) {
        return add_sample(survey, inputs, *reading, vocabulary, size, error);
    }
    bool ok = true;
    qsort(inputs->items, (size_t)inputs->count, sizeof *inputs->items, compare_kinds);
    for (struct input *first = inputs->items, *end = first; ok && first < inputs->items + inputs->count; first = end) {
        while (end < inputs->items + inputs->count && strcmp(kind_of(end).text, kind_of(first).text) == 0) {
            end++;
        }
        ok = add_sample(survey, &(struct inputs){first, end - first}, *reading, vocabulary, size, error);
    }
    return ok;
}

/* A tokenizer that is missing or invalid is no error here, since planning can do without it. */
static bool create_encoders(struct survey *survey, struct tokenizers *tokenizers, const char *path, snug_error *error) {
    if (tokenizers_load(tokenizers, path, error)) {
        return encoders_create(&survey->encoders, tokenizer_for(tokenizers, LANGUAGE_SOURCE), &tokenizers->target,
                               error);
    }
    return error->status == SNUG_INVALID;
}

bool estimate_files(struct inputs *inputs, const struct read_settings *reading, const struct example_recipe *recipe,
                    struct data_size *size, snug_error *error) {
    for (int64_t i = 0; i < inputs->count; i++) {
        if (inputs->items[i].is_pipe) {
            return FAIL(error, SNUG_INVALID, "%s can be read only once.", input_name(&inputs->items[i]));
        }
    }
    const struct vocab_spec *vocab = recipe->vocab;
    struct preview preview = {0};
    struct survey survey = {
        .preview = (recipe->chat->templates || (recipe->format->bundle_kind && path_exists(vocab->tokenizer.text))) &&
                           vocab->tokenizer.text[0]
                       ? &preview
                       : NULL};
    struct tokenizers tokenizers = {0};
    *size = (struct data_size){0};
    bool ok = (survey.preview ? preview_open(&preview, recipe, reading, error)
                              : !vocab->tokenizer.text[0] ||
                                    create_encoders(&survey, &tokenizers, vocab->tokenizer.text, error)) &&
              sample_each_kind(&survey, inputs, reading, vocab->sizes[LANGUAGE_TARGET], size, error);
    preview_close(&preview);
    token_list_free(&survey.ids);
    encoders_free(&survey.encoders);
    tokenizers_free(&tokenizers);
    return ok && (size->targets > 0 || FAIL(error, SNUG_INVALID, "the files hold no text."));
}
