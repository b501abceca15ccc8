/* Prints the components of a tokenizer.json for a SentencePiece model. */
#include "data/tokenizer/sentencepiece/convert.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "data/tokenizer/post_processor.h"
#include "data/tokenizer/sentencepiece/segmenter.h"

#include <math.h>
#include <stdlib.h>

bool sentencepiece_file_load(struct sentencepiece_file *file, const char *path, snug_error *error) {
    *file = (struct sentencepiece_file){0};
    if (!file_load(path, MAX_SENTENCEPIECE_BYTES, &file->bytes, error)) {
        return false;
    }
    bool ok = sentencepiece_model_parse(&file->model, buffer_span(&file->bytes), error);
    if (!ok) {
        error_prepend(error, "%s: ", path);
    }
    return ok;
}

void sentencepiece_file_free(struct sentencepiece_file *file) {
    sentencepiece_model_free(&file->model);
    buffer_free(&file->bytes);
}

/* An id that has no token gets a placeholder. */
static void append_token(struct buffer *json, const struct tokenizer *vocabulary, int32_t id) {
    struct label unused = vocabulary->tokens[id].length > 0 ? (struct label){{0}} : unused_token_text(id);
    struct span text = *unused.text ? span_of(unused.text) : token_span(vocabulary, id);
    buffer_append_quoted(json, text.text, text.length);
}

static void append_added_tokens(struct buffer *json, const struct sentencepiece_conversion *conversion) {
    buffer_print(json, "  \"added_tokens\": [");
    for (int64_t i = 0; i < conversion->special.count; i++) {
        buffer_print(json, "%s\n    {\"id\": %d, \"content\": ", i > 0 ? "," : "", conversion->special.ids[i]);
        append_token(json, conversion->vocabulary, conversion->special.ids[i]);
        buffer_print(json, ", \"single_word\": false, \"lstrip\": false, \"rstrip\": false, \"normalized\": false, "
                           "\"special\": true}");
    }
    buffer_print(json, "\n  ],\n");
}

static void append_normalizer(struct buffer *json, const struct sentencepiece_conversion *conversion) {
    const struct sentencepiece_model *model = conversion->source;
    buffer_print(json, "  \"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [\n");
    if (model->charsmap.length > 0) {
        buffer_print(json, "    {\"type\": \"Precompiled\", \"precompiled_charsmap\": \"");
        base64_append(json, model->charsmap);
        buffer_print(json, "\"},\n");
    }
    if (model->removes_extra_spaces) {
        buffer_print(
            json,
            "    {\"type\": \"Replace\", \"pattern\": {\"Regex\": \"\\\\A +| +\\\\z| +(?= )\"}, \"content\": \"\"},\n");
    }
    if (model->adds_dummy_prefix) {
        buffer_print(json, "    {\"type\": \"Prepend\", \"prepend\": \"" METASPACE "\"},\n");
    }
    buffer_print(json,
                 "    {\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": \"" METASPACE "\"}],\n"
                 "    \"" SENTENCEPIECE_KEY "\": {\"source\": \"");
    base64_append(json, model->file);
    if (conversion->target) {
        buffer_print(json, "\", \"target\": \"");
        base64_append(json, conversion->target->file);
    }
    buffer_print(json, "\"}},\n  \"pre_tokenizer\": null,\n");
}

/* The score of each token of the vocabulary, and NaN for a token that the model does not make of text. */
static float *token_scores(const struct sentencepiece_conversion *conversion) {
    const struct sentencepiece_model *model = conversion->source;
    float *scores = memory_allocate(conversion->vocabulary->token_count, sizeof *scores, &(snug_error){0});
    for (int64_t id = 0; scores && id < conversion->vocabulary->token_count; id++) {
        scores[id] = NAN;
    }
    for (const struct piece *piece = model->pieces; scores && piece < model->pieces + model->count; piece++) {
        int32_t id = tokenizer_find(conversion->vocabulary, piece->text);
        if (id >= 0 && (piece->type == PIECE_NORMAL || piece->type == PIECE_USER_DEFINED)) {
            scores[id] = piece->score;
        }
    }
    return scores;
}

/* The format cannot leave a token out of encoding, so such a token gets a score that no path can afford. */
static void append_unigram(struct buffer *json, const struct tokenizer *vocabulary, const float *scores) {
    buffer_print(json, "    \"type\": \"Unigram\",\n    \"unk_id\": %d,\n    \"vocab\": [", vocabulary->unknown_token);
    for (int32_t id = 0; id < vocabulary->token_count; id++) {
        buffer_print(json, "%s\n      [", id > 0 ? "," : "");
        append_token(json, vocabulary, id);
        buffer_print(json, ", %.9e]", isnan(scores[id]) ? -1e4 : scores[id]);
    }
    buffer_print(json, "\n    ]\n");
}

struct scored_token {
    float score;
    int32_t id;
};

static int by_falling_score(const void *first, const void *second) {
    const struct scored_token *a = first;
    const struct scored_token *b = second;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score) : a->id - b->id;
}

/* Every two pieces that make up a third are a merge, which ranks by the third's score. */
static void append_merges(struct buffer *json, const struct tokenizer *vocabulary, const float *scores) {
    struct scored_token *order = memory_allocate(vocabulary->token_count, sizeof *order, &(snug_error){0});
    int64_t count = 0;
    for (int32_t id = 0; order && id < vocabulary->token_count; id++) {
        order[count] = (struct scored_token){scores[id], id};
        count += !isnan(scores[id]);
    }
    json->failed |= !order;
    if (order) {
        qsort(order, (size_t)count, sizeof *order, by_falling_score);
    }
    for (int64_t i = 0, merges = 0; i < count; i++) {
        struct span text = token_span(vocabulary, order[i].id);
        for (int64_t at = 1; at < text.length; at++) {
            int32_t left =
                utf8_is_continuation(text.text[at]) ? -1 : tokenizer_find(vocabulary, span_between(text, 0, at));
            int32_t right = left < 0 ? -1 : tokenizer_find(vocabulary, span_between(text, at, text.length));
            if (right >= 0 && !isnan(scores[left]) && !isnan(scores[right])) {
                buffer_print(json, "%s\n      [", merges++ > 0 ? "," : "");
                append_token(json, vocabulary, left);
                buffer_print(json, ", ");
                append_token(json, vocabulary, right);
                buffer_print(json, "]");
            }
        }
    }
    memory_free(order);
}

static void append_bpe(struct buffer *json, const struct tokenizer *vocabulary, const float *scores) {
    buffer_print(json, "    \"type\": \"BPE\",\n    \"fuse_unk\": true,\n    \"unk_token\": ");
    append_token(json, vocabulary, vocabulary->unknown_token);
    buffer_print(json, ",\n    \"vocab\": {");
    for (int32_t id = 0; id < vocabulary->token_count; id++) {
        buffer_print(json, "%s\n      ", id > 0 ? "," : "");
        append_token(json, vocabulary, id);
        buffer_print(json, ": %d", id);
    }
    buffer_print(json, "\n    },\n    \"merges\": [");
    append_merges(json, vocabulary, scores);
    buffer_print(json, "\n    ]\n");
}

void sentencepiece_append_json(struct buffer *json, const struct sentencepiece_conversion *conversion) {
    const struct tokenizer *vocabulary = conversion->vocabulary;
    json_t *post_processor = post_processor_json(vocabulary, conversion->before, conversion->after);
    float *scores = token_scores(conversion);
    buffer_print(json, "{\n  \"version\": \"1.0\",\n  \"truncation\": null,\n  \"padding\": null,\n");
    append_added_tokens(json, conversion);
    append_normalizer(json, conversion);
    buffer_print(json, "  \"post_processor\": ");
    json_append(json, post_processor, JSON_ENCODE_ANY);
    buffer_print(json, ",\n  \"decoder\": %s,\n  \"model\": {\n    \"byte_fallback\": %s,\n",
                 conversion->decoder ? conversion->decoder : SENTENCEPIECE_DECODER,
                 conversion->source->falls_back_to_bytes ? "true" : "false");
    json->failed |= !scores;
    if (scores) {
        (conversion->source->is_bpe ? append_bpe : append_unigram)(json, vocabulary, scores);
    }
    buffer_print(json, "  }\n}\n");
    memory_free(scores);
    json_decref(post_processor);
}
