/* A model as the compiler sees it: a function that builds it, and the few facts that planning depends on. The compiler
 * and the runtime know no model family. */
#pragma once

#include "compiler/ir/builder.h"

enum { PACKED_MODEL_BYTES = 32768 };

struct model_source {
    const void *definition; /* passed to `build` and `pack`; outlives every program that is built from it */
    void (*build)(struct builder *builder, const void *definition);
    /* Serializes the definition into PACKED_MODEL_BYTES, from which a model_unpacker in another process (rank) restores
     * it. */
    void (*pack)(const void *definition, void *bytes);
    bool has_encoder;
    int outputs; /* the numbers that a pooled model gives for each sequence; 0 for a model with a head for tokens */
    int vocabulary;
    int spare_choices; /* how many more of a step's likeliest tokens its rules for beam search need */
    int positions;     /* rows of the position embedding. For a new model the planner may try fewer */
    struct lora lora;
    const struct tuning_settings *tuning; /* part of the definition */
};

/* Restores a model that `pack` serialized: sets the functions of `source`, and points its definition into `bytes`. */
typedef void model_unpacker(void *bytes, struct model_source *source);

/* Appends the model's ops for training, evaluation or decoding, as `settings.kind` says, to the program. */
void model_build(struct program *program, const struct model_source *model, struct build_settings settings);
