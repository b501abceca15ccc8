/* Writes SentencePiece models as a tokenizer.json. Other programs get the nearest components of that format, and snug
 * gets the models themselves (segmenter.h). */
#pragma once

#include "data/tokenizer/sentencepiece/model_file.h"
#include "data/tokenizer/tokenizer.h"

#define SENTENCEPIECE_DECODER                                                                                          \
    "{\"type\": \"Sequence\", \"decoders\": [\n"                                                                       \
    "    {\"type\": \"Replace\", \"pattern\": {\"String\": \"" METASPACE "\"}, \"content\": \" \"},\n"                 \
    "    {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"},\n"                                                        \
    "    {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}]}"

/* A model file in memory. A zeroed one is empty. */
struct sentencepiece_file {
    struct buffer bytes;
    struct sentencepiece_model model;
};

/* Call sentencepiece_file_free whether or not this succeeds. */
MUST_CHECK bool sentencepiece_file_load(struct sentencepiece_file *file, const char *path, snug_error *error);
void sentencepiece_file_free(struct sentencepiece_file *file);

struct sentencepiece_conversion {
    const struct sentencepiece_model *source;
    const struct sentencepiece_model *target; /* NULL unless translations are cut by another model */
    const struct tokenizer *vocabulary;       /* the tokens, indexed, and the unknown token among them */
    struct id_span special;                   /* the tokens that are matched whole in a text */
    struct id_span before;                    /* the tokens that go before a text */
    struct id_span after;
    const char *decoder; /* as JSON; NULL for SentencePiece's own */
};

/* Appends the whole file. A failure is left in the buffer. */
void sentencepiece_append_json(struct buffer *json, const struct sentencepiece_conversion *conversion);
