/* Reads a SentencePiece model file, which is a ModelProto in the wire format of Protocol Buffers. */
#pragma once

#include "base/buffer.h"

#define MAX_SENTENCEPIECE_BYTES (128 * MIB)

/* The types of pieces, by their numbers in the file. */
enum piece_type { PIECE_NORMAL = 1, PIECE_UNKNOWN, PIECE_CONTROL, PIECE_USER_DEFINED, PIECE_UNUSED, PIECE_BYTE };

struct piece {
    struct span text;
    float score;
    enum piece_type type;
};

/* The spans point into `file`. A zeroed model is empty. */
struct sentencepiece_model {
    struct span file;
    struct piece *pieces; /* by id */
    int64_t count;
    int64_t capacity;
    int32_t unknown; /* the id of the unknown piece */
    bool is_bpe;     /* else it is a unigram model */
    bool falls_back_to_bytes;
    struct span charsmap; /* the precompiled rules of normalization; may be empty */
    bool adds_dummy_prefix;
    bool removes_extra_spaces;
};

/* Whether a file is a SentencePiece model and not JSON, by its name or else its first bytes. */
bool is_sentencepiece_file(const char *path, struct span content);
/* Refuses by name what snug does not implement. Call sentencepiece_model_free whether or not this succeeds. */
MUST_CHECK bool sentencepiece_model_parse(struct sentencepiece_model *model, struct span file, snug_error *error);
void sentencepiece_model_free(struct sentencepiece_model *model);
