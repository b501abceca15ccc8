/* What a model puts on its last hidden state: the logits of tokens, those of labels, or one vector for a whole text.
 * The last two are pooled: they have one output for each sequence. */
#pragma once

#include "compiler/ir/builder.h"

enum output_kind { OUTPUT_TOKENS, OUTPUT_LABELS, OUTPUT_EMBEDDING };

/* transformers' problem_type: an example has one label, any number of them, or a number to predict. */
enum problem_type { PROBLEM_SINGLE_LABEL, PROBLEM_MULTI_LABEL, PROBLEM_REGRESSION, PROBLEM_TYPES };

/* An encoder has a transform, a layer or two, before each of its output layers. */
enum head_part { PART_TOKEN_TRANSFORM, PART_LABEL_TRANSFORM, PART_CLASSIFIER, HEAD_PARTS };

enum { MAX_CLASSES = 1 << 16 };

struct model_head {
    enum output_kind output;
    bool is_new[HEAD_PARTS]; /* the part is initialized, since the model's files lack it or have one for other labels */
    bool is_in_adapter;      /* an adapter has trained the new parts */
    bool lacks_dense_bias;   /* in the transforms */

    /* For labels. Their names stay in the content of config.json; see config_labels.h. */
    int labels;
    enum problem_type problem;
    bool pools_labels_by_mean; /* and not by an encoder's first token, or a decoder's last */
    bool has_own_dropout;      /* `dropout` holds, and not the rate of the model's layers */
    double dropout;
    double rate_factor; /* multiplies the learning rate of the classifier's output layer; 0 means 1 */
    /* A new output layer for numbers starts at their mean, and learns in steps of their spread. 0 means 1. */
    double label_mean;
    double label_spread;

    /* For embeddings: the modules of sentence-transformers. */
    enum pooling pooling;
    bool normalizes;
    int max_tokens; /* max_seq_length; 0 if the model states none */
};

static inline enum output_loss head_loss(const struct model_head *head) {
    static const enum output_loss losses[] = {[PROBLEM_SINGLE_LABEL] = LOSS_CROSS_ENTROPY,
                                              [PROBLEM_MULTI_LABEL] = LOSS_BINARY,
                                              [PROBLEM_REGRESSION] = LOSS_SQUARED};
    return head->output == OUTPUT_LABELS ? losses[head->problem] : LOSS_LINEAR;
}

/* What the validation score of a model with this head is. A head for tokens has one only in preference tuning. */
static inline const char *head_score_name(const struct model_head *head) {
    static const char *const names[] = {
        [PROBLEM_SINGLE_LABEL] = "accuracy", [PROBLEM_MULTI_LABEL] = "micro F1", [PROBLEM_REGRESSION] = "correlation"};
    return head->output == OUTPUT_LABELS      ? names[head->problem]
           : head->output == OUTPUT_EMBEDDING ? "MRR"
                                              : "reward accuracy";
}

/* Whether the model's outputs mean nothing yet. */
static inline bool head_is_untrained(const struct model_head *head) {
    return head->output != OUTPUT_EMBEDDING && !head->is_in_adapter &&
           head->is_new[head->output == OUTPUT_LABELS ? PART_CLASSIFIER : PART_TOKEN_TRANSFORM];
}
