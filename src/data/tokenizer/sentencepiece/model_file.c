/* Walks the fields of a SentencePiece model, and keeps those that encoding depends on. */
#include "data/tokenizer/sentencepiece/model_file.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "data/tokenizer/tokenizer.h"

#include <math.h>

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5, WIRE_BITS = 3 };
enum { MAX_PIECE_BYTES = 8000, MODEL_UNIGRAM = 1, MODEL_BPE = 2 };

/* The keys of the fields that are read, with the names of sentencepiece_model.proto. */
#define KEY(number, wire) ((number) << WIRE_BITS | (wire))
enum {
    PIECES = KEY(1, WIRE_BYTES),
    TRAINER_SPEC = KEY(2, WIRE_BYTES),
    NORMALIZER_SPEC = KEY(3, WIRE_BYTES),
    DENORMALIZER_SPEC = KEY(5, WIRE_BYTES)
};
enum { PIECE = KEY(1, WIRE_BYTES), SCORE = KEY(2, WIRE_32_BITS), TYPE = KEY(3, WIRE_VARINT) };
enum {
    MODEL_TYPE = KEY(3, WIRE_VARINT),
    TREAT_WHITESPACE_AS_SUFFIX = KEY(24, WIRE_VARINT),
    BYTE_FALLBACK = KEY(35, WIRE_VARINT)
};
enum {
    PRECOMPILED_CHARSMAP = KEY(2, WIRE_BYTES),
    ADD_DUMMY_PREFIX = KEY(3, WIRE_VARINT),
    REMOVE_EXTRA_WHITESPACES = KEY(4, WIRE_VARINT),
    ESCAPE_WHITESPACES = KEY(5, WIRE_VARINT)
};

struct field {
    uint64_t key;
    uint64_t number;   /* a varint's value */
    struct span bytes; /* any other value */
};

struct parser {
    struct sentencepiece_model *model;
    bool is_damaged;
    bool has_normalizer;
    const char *unsupported; /* a setting that is not implemented */
};

static uint64_t take_varint(struct parser *parser, struct span *rest) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && rest->length > 0; shift += 7) {
        unsigned char byte = (unsigned char)*rest->text;
        *rest = span_between(*rest, 1, rest->length);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    parser->is_damaged = true;
    return 0;
}

/* Takes the next field of a message. False at its end, or once anything is damaged. */
static bool take_field(struct parser *parser, struct span *rest, struct field *field) {
    if (rest->length == 0) {
        return false;
    }
    *field = (struct field){take_varint(parser, rest)};
    uint64_t wire = field->key % (1 << WIRE_BITS);
    field->number = wire == WIRE_VARINT ? take_varint(parser, rest) : 0;
    uint64_t length = wire == WIRE_VARINT    ? 0
                      : wire == WIRE_BYTES   ? take_varint(parser, rest)
                      : wire == WIRE_32_BITS ? sizeof(uint32_t)
                      : wire == WIRE_64_BITS ? sizeof(uint64_t)
                                             : UINT64_MAX;
    parser->is_damaged |= length > (uint64_t)rest->length;
    if (!parser->is_damaged) {
        field->bytes = span_between(*rest, 0, (int64_t)length);
        *rest = span_between(*rest, (int64_t)length, rest->length);
    }
    return !parser->is_damaged;
}

static bool read_piece(struct parser *parser, struct span rest, snug_error *error) {
    struct sentencepiece_model *model = parser->model;
    struct piece piece = {.text = span_of(""), .type = PIECE_NORMAL};
    for (struct field field; take_field(parser, &rest, &field);) {
        if (field.key == PIECE) {
            piece.text = field.bytes;
        } else if (field.key == SCORE) {
            memcpy(&piece.score, field.bytes.text, sizeof piece.score);
        } else if (field.key == TYPE && field.number >= PIECE_NORMAL && field.number <= PIECE_BYTE) {
            piece.type = (enum piece_type)field.number;
        }
    }
    parser->is_damaged |= piece.text.length == 0 || piece.text.length > MAX_PIECE_BYTES || !isfinite(piece.score) ||
                          utf8_valid_length(piece.text.text, piece.text.length) < piece.text.length;
    if (model->count > MAX_ID / 2) {
        return FAIL(error, SNUG_INVALID, "it has more than %s pieces.", format_count(model->count).text);
    }
    if (!memory_reserve(&model->pieces, &model->capacity, model->count + 1, sizeof piece, error)) {
        return false;
    }
    model->unknown = piece.type == PIECE_UNKNOWN ? (int32_t)model->count : model->unknown;
    model->pieces[model->count++] = piece;
    return true;
}

static void read_trainer_spec(struct parser *parser, struct span rest) {
    for (struct field field; take_field(parser, &rest, &field);) {
        if (field.key == MODEL_TYPE && field.number != MODEL_UNIGRAM && field.number != MODEL_BPE) {
            parser->unsupported = "a model_type other than unigram and bpe";
        } else if (field.key == MODEL_TYPE) {
            parser->model->is_bpe = field.number == MODEL_BPE;
        } else if (field.key == TREAT_WHITESPACE_AS_SUFFIX && field.number) {
            parser->unsupported = "treat_whitespace_as_suffix";
        } else if (field.key == BYTE_FALLBACK) {
            parser->model->falls_back_to_bytes = field.number;
        }
    }
}

static void read_normalizer_spec(struct parser *parser, struct span rest) {
    parser->has_normalizer = true;
    for (struct field field; take_field(parser, &rest, &field);) {
        if (field.key == PRECOMPILED_CHARSMAP) {
            parser->model->charsmap = field.bytes;
        } else if (field.key == ADD_DUMMY_PREFIX) {
            parser->model->adds_dummy_prefix = field.number;
        } else if (field.key == REMOVE_EXTRA_WHITESPACES) {
            parser->model->removes_extra_spaces = field.number;
        } else if (field.key == ESCAPE_WHITESPACES && !field.number) {
            parser->unsupported = "escape_whitespaces=false";
        }
    }
}

static void read_denormalizer_spec(struct parser *parser, struct span rest) {
    for (struct field field; take_field(parser, &rest, &field);) {
        if (field.key == PRECOMPILED_CHARSMAP && field.bytes.length > 0) {
            parser->unsupported = "denormalization_rule_tsv";
        }
    }
}

/* A model starts with its first piece, whose score is zero. JSON has no zero bytes. */
bool is_sentencepiece_file(const char *path, struct span content) {
    return path_has_suffix(path, ".model") || path_has_suffix(path, ".spm") ||
           (content.length > 0 && *content.text == PIECES &&
            memchr(content.text, 0, (size_t)min64(content.length, 64)));
}

bool sentencepiece_model_parse(struct sentencepiece_model *model, struct span file, snug_error *error) {
    *model = (struct sentencepiece_model){
        .file = file, .unknown = -1, .charsmap = span_of(""), .adds_dummy_prefix = true, .removes_extra_spaces = true};
    struct parser parser = {model};
    for (struct field field; take_field(&parser, &file, &field);) {
        if (field.key == PIECES && !read_piece(&parser, field.bytes, error)) {
            return false;
        }
        if (field.key == TRAINER_SPEC) {
            read_trainer_spec(&parser, field.bytes);
        } else if (field.key == NORMALIZER_SPEC) {
            read_normalizer_spec(&parser, field.bytes);
        } else if (field.key == DENORMALIZER_SPEC) {
            read_denormalizer_spec(&parser, field.bytes);
        }
    }
    /* The normalizer follows the pieces, so a file that was cut between two pieces lacks it. */
    if (parser.is_damaged || model->unknown < 0 || !parser.has_normalizer) {
        return FAIL(error, SNUG_INVALID, "%s",
                    span_starts_with(model->file, span_of("version https://git-lfs"))
                        ? "it is a pointer of Git LFS, and not the file itself. Run git lfs pull."
                        : "it is not a SentencePiece model, or it is damaged or cut short.");
    }
    return !parser.unsupported ||
           FAIL(error, SNUG_INVALID, "a SentencePiece model with %s is not supported.", parser.unsupported);
}

void sentencepiece_model_free(struct sentencepiece_model *model) {
    memory_free(model->pieces);
    *model = (struct sentencepiece_model){0};
}
