/* Runs the decoder on the tokens that its KV cache lacks, samples the next token, and reports its text. */
#include "infer/generator.h"

#include "base/memory.h"
#include "base/observer.h"
#include "base/random.h"
#include "base/utf8.h"
#include "infer/prompt.h"

#include <math.h>

/* A completion's number is above these bits of a token's random key. --max-tokens stays below 2^40. */
enum { TOKEN_INDEX_BITS = 40 };

bool generator_open(struct generator *generator, struct loaded_model *model, snug_error *error) {
    int64_t tokens = model->tokenizers.target.token_count;
    *generator = (struct generator){.model = model,
                                    .limits = kv_cache_limits(&model->run_plan.plan.program),
                                    .logits = memory_allocate(tokens, sizeof(float), error),
                                    .candidates = memory_allocate(tokens, sizeof(struct candidate), error)};
    return generator->logits && generator->candidates;
}

void generator_close(struct generator *generator) {
    memory_free(generator->candidates);
    memory_free(generator->logits);
    token_list_free(&generator->sequence);
    *generator = (struct generator){0};
}

bool generator_set_sequence(struct generator *generator, struct id_span ids, snug_error *error) {
    /* The last token always runs, since the cache has no logits. */
    int64_t reusable = min64(generator->cached, ids.count - 1);
    int64_t shared = 0;
    while (shared < reusable && generator->sequence.ids[shared] == ids.ids[shared]) {
        shared++;
    }
    bool has_keys =
        generator->most_cached <= generator->limits.rows || generator->most_cached - shared <= generator->limits.rewind;
    generator->cached = has_keys ? shared : 0;
    generator->sequence.count = shared;
    return token_list_append(&generator->sequence, ids.ids + shared, ids.count - shared, error);
}

void generator_keep_last(struct generator *generator, int64_t count) {
    struct token_list *sequence = &generator->sequence;
    memmove(sequence->ids, sequence->ids + sequence->count - count, (size_t)count * sizeof *sequence->ids);
    sequence->count = count;
    generator->cached = 0;
}

bool generator_read_source(struct generator *generator, snug_error *error) {
    struct loaded_model *model = generator->model;
    generator->source_tokens = generator->sequence.count;
    feed_add_source(&model->engine.feed, token_list_span(&generator->sequence));
    feed_run(&model->engine.feed, SEGMENT_DECODE, &(struct run_state){0});
    generator->cached = generator->sequence.count = 0;
    const int32_t starts[] = {model->config.start_token, model->config.rules.first_token - 1};
    return token_list_append(&generator->sequence, starts, 1 + (starts[1] >= 0), error);
}

static bool compute_logits(struct generator *generator, const snug_observer *observer, snug_error *error) {
    struct loaded_model *model = generator->model;
    bool is_long = feed_is_long(&model->engine.feed, generator->sequence.count);
    generator->cached = is_long == generator->is_long ? generator->cached : 0;
    generator->is_long = is_long;
    while (generator->cached < generator->sequence.count) {
        int64_t count = min64(generator->sequence.count - generator->cached, generator->limits.call_tokens);
        if (!may_continue(observer, error)) {
            return false;
        }
        if (generator->source_tokens > 0) {
            feed_select_source(&model->engine.feed, 0, generator->source_tokens);
        }
        model->engine.feed.whole_length = generator->sequence.count;
        feed_add_continuation(&model->engine.feed, generator->sequence.ids + generator->cached, count,
                              generator->cached);
        feed_run(&model->engine.feed, SEGMENT_DECODE, &(struct run_state){0});
        generator->most_cached = max64(generator->cached > 0 ? generator->most_cached : 0, generator->cached + count);
        generator->cached += count;
    }
    /* The model may have more logits than the tokenizer has tokens. The extra ones are never sampled. */
    value_read(&model->engine.executor.values, executor_port(&model->engine.executor, SEGMENT_DECODE, PORT_RESULT), 0,
               generator->logits, model->tokenizers.target.token_count * FLOAT_BYTES);
    bool ok = value_store_check(&model->engine.executor.values, error) &&
              (isfinite(generator->logits[0]) ||
               FAIL(error, SNUG_FAILED, "%s gives NaN or infinity. Its training may have diverged.",
                    model->run_plan.model_name));
    generator->cached = ok ? generator->cached : 0;
    return ok;
}

static bool emit_text(struct completion *completion, bool is_end, snug_error *error) {
    int64_t before = completion->text.length;
    utf8_move_complete(&completion->text, &completion->undecoded, is_end);
    if (!buffer_check(&completion->text, error) || !buffer_check(&completion->undecoded, error)) {
        return false;
    }
    /* An event's text is a C string, so generated zero bytes are skipped. */
    for (int64_t at = before; at < completion->text.length; at += (int64_t)strlen(completion->text.data + at) + 1) {
        report_event(completion->observer, SNUG_EVENT_TEXT, completion->text.data + at, NULL);
    }
    return true;
}

bool generator_sample(struct generator *generator, const struct generation_spec *spec, struct completion *completion,
                      snug_error *error) {
    const struct tokenizer *tokenizer = &generator->model->tokenizers.target;
    while (completion->ids.count < spec->max_tokens && generator->sequence.count <= generator_context(generator)) {
        if (!compute_logits(generator, completion->observer, error)) {
            completion->finish = error->status == SNUG_STOPPED ? FINISH_STOPPED : completion->finish;
            return false;
        }
        uint64_t index = ((uint64_t)completion->number << TOKEN_INDEX_BITS) + (uint64_t)completion->ids.count;
        int32_t id = sample_token(&spec->sampling, generator->logits, (int32_t)tokenizer->token_count,
                                  token_list_span(&generator->sequence), generator->candidates,
                                  random_uniform(random_key(spec->seed, RANDOM_SAMPLING, index)));
        if (end_tokens_have(&generator->model->config.ends, id)) {
            completion->finish = FINISH_END_TOKEN;
            return true;
        }
        if (!is_layout_token(&generator->model->view, id)) {
            tokenizer_decode(tokenizer, id, &completion->is_joined, &completion->undecoded);
        }
        drop_withheld(completion->withheld, &completion->undecoded);
        completion->withheld = 0;
        if (!token_list_add(&generator->sequence, id, error) || !token_list_add(&completion->ids, id, error) ||
            !emit_text(completion, false, error)) {
            return false;
        }
    }
    completion->finish = completion->ids.count < spec->max_tokens ? FINISH_CONTEXT_FULL : FINISH_MAX_TOKENS;
    return true;
}

bool completion_end(struct completion *completion, snug_error *error) {
    return emit_text(completion, true, error);
}

void completion_free(struct completion *completion) {
    token_list_free(&completion->ids);
    buffer_free(&completion->text);
    buffer_free(&completion->undecoded);
}
