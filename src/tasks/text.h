/* The functions of the text task, which masked language modelling shares. They are described in task.h. */
#pragma once

#include "tasks/task.h"

bool text_encode(struct record_encoder *encoder, enum subset subset, const struct document_piece *piece,
                 snug_error *error);
bool text_append(struct record_encoder *encoder, const struct fragment *fragment, const int32_t *ids,
                 snug_error *error);
void text_plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                     struct plan_request *request);
struct path text_describe(const struct store *store, const struct model_config *model, int64_t valid_targets);
bool text_score_validation(struct scorer *scorer, struct validation_stream *stream, int64_t targets, snug_error *error);
