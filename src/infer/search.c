/* Beam search. Hypotheses share the rows of one KV cache through tables of row numbers, so no keys or values move. */
#include "infer/search.h"

#include "base/memory.h"
#include "base/observer.h"

/* A translation may have LENGTH_RATIO x its source + LENGTH_ALLOWANCE tokens. The help of --max-tokens states it. */
enum { LENGTH_RATIO = 3, LENGTH_ALLOWANCE = 10 };
/* A model's max_length up to this is taken as it is. A higher one only lowers the usual limit, since reserving that
 * many rows of the KV cache for every source would shrink the batches. */
enum { MAX_RESERVED_LENGTH = 160 };

/* One source of the batch, and the state of its search. */
struct sentence {
    int64_t first_source_row; /* where the source starts in the cache of the encoder's output */
    int64_t source_tokens;    /* tokens that the encoder has read; 0 without an encoder */
    int64_t prompt_tokens;    /* a decoder-only model's prompt length minus 1: its last token starts the search */
    int64_t first_cache_row;  /* the first of the limit x beam KV cache rows of its hypotheses */
    int64_t limit;            /* the limit on the translation's tokens, counting the end token */
    int64_t running;          /* the number of unfinished hypotheses; 0 once it is done */
    int64_t finished;         /* the number of finished hypotheses */
};

struct finished {
    float score;
    int32_t row;    /* of the KV cache, which has the token before the last */
    int32_t token;  /* the last */
    int32_t length; /* with the last token */
};

/* Allocates the arrays of int32_t in one block, which starts at `tokens`, and those of float in another. */
bool search_open(struct search *search, const struct model_view *view, const struct search_spec *spec,
                 snug_error *error) {
    const struct beam_capacity capacity = view->feed->executor->plan->beam_capacity;
    int64_t beam = view->request->beam;
    int64_t context = view->request->context;
    int64_t rows = capacity.hypotheses * context;
    int64_t choices = capacity.hypotheses * capacity.choices;
    *search = (struct search){spec, view->config, .beam_capacity = capacity, .beam = beam, .context = context};
    search->limits = kv_cache_limits(&view->feed->executor->plan->program);
    search->sentences = memory_allocate(capacity.hypotheses / beam, sizeof(struct sentence), error);
    search->finished = memory_allocate(capacity.hypotheses, sizeof(struct finished), error);
    search->next_choices = memory_allocate(beam, sizeof(int64_t), error);
    search->tokens = memory_allocate(2 * capacity.cache_rows + choices + 2 * rows + context, sizeof(int32_t), error);
    search->choice_scores = memory_allocate(choices + 2 * capacity.hypotheses, sizeof(float), error);
    if (!search->sentences || !search->finished || !search->next_choices || !search->tokens || !search->choice_scores) {
        return false;
    }
    search->choice_ids = search->tokens + capacity.cache_rows;
    search->beams[0] = (struct beams){search->choice_scores + choices, search->choice_ids + choices};
    search->beams[1] = (struct beams){search->beams[0].scores + capacity.hypotheses, search->beams[0].rows + rows};
    search->parents = search->beams[1].rows + rows;
    search->sequence = search->parents + capacity.cache_rows;
    return feed_open(&search->feed, view->feed->executor, error);
}

void search_close(struct search *search) {
    feed_close(&search->feed);
    memory_free(search->sentences);
    memory_free(search->finished);
    memory_free(search->next_choices);
    memory_free(search->tokens);
    memory_free(search->choice_scores);
}

int64_t search_translation_limit(int64_t source_tokens) {
    return LENGTH_RATIO * source_tokens + LENGTH_ALLOWANCE;
}

int64_t search_default_limit(int64_t source_tokens, bool has_encoder) {
    return max64(search_translation_limit(source_tokens), has_encoder ? 0 : DEFAULT_MAX_TOKENS);
}

static int64_t default_limit(const struct model_config *config, int64_t tokens) {
    const struct search_rules *rules = &config->rules;
    int64_t usual = max64(search_default_limit(tokens, config->family->has_encoder),
                          max64(config->input.target_tokens, 2 * (int64_t)rules->min_length));
    return rules->max_length == 0                     ? usual
           : rules->max_length <= MAX_RESERVED_LENGTH ? rules->max_length
                                                      : min64(usual, rules->max_length);
}

static struct sentence sentence_for(const struct search *search, int64_t tokens) {
    bool has_encoder = search->config->family->has_encoder;
    int64_t prompt = has_encoder ? 0 : tokens - 1;
    int64_t by_default = default_limit(search->config, tokens);
    int64_t limit =
        min64(search->context - prompt, search->spec->max_tokens < 0 ? by_default : search->spec->max_tokens);
    return (struct sentence){.first_source_row = search->feed.rows[ROWS_SOURCE_TOKENS],
                             .source_tokens = has_encoder ? tokens : 0,
                             .prompt_tokens = prompt,
                             .first_cache_row = search->cache_rows + prompt,
                             .limit = limit,
                             .running = limit > 0};
}

/* A sentence takes its rows in the order of its tokens. So alone it may wrap around the ring of a sliding window, where
 * it overwrites only keys that have left the window. Among other sentences it would overwrite theirs. */
bool search_has_room(const struct search *search, const int64_t *lengths, int count) {
    int64_t sentences = search->sentence_count;
    int64_t rows = search->cache_rows;
    int64_t prompt_tokens = 0;
    int64_t source_tokens = 0;
    for (int i = 0; i < count; i++) {
        if (lengths[i] > 0) {
            struct sentence next = sentence_for(search, lengths[i]);
            sentences++;
            rows += next.prompt_tokens + max64(next.limit * search->beam, 1);
            prompt_tokens += next.prompt_tokens;
            source_tokens += next.source_tokens;
        }
    }
    return sentences == search->sentence_count ||
           (sentences * search->beam <= search->beam_capacity.hypotheses &&
            rows <= min64(search->beam_capacity.cache_rows, sentences > 1 ? search->limits.rows : INT64_MAX) &&
            feed_has_room(&search->feed, SEGMENT_DECODE, prompt_tokens, source_tokens));
}

static void run_decoder(struct search *search) {
    feed_run(&search->feed, SEGMENT_DECODE, &(struct run_state){.is_batch_incidental = true});
}

/* Adds a prompt, whose tokens go to `rows` of the KV cache. If it needs several calls, all but the last run now. */
static void add_prompt(struct search *search, struct id_span prompt, const int32_t *rows) {
    for (int64_t done = 0; done < prompt.count; done += search->limits.call_tokens) {
        int64_t count = min64(prompt.count - done, search->limits.call_tokens);
        if (done > 0) {
            run_decoder(search);
        }
        search->feed.whole_length = prompt.count + 1; /* with the token that starts the search */
        feed_add_hypothesis(&search->feed, (struct id_span){prompt.ids + done, count}, rows, done + count);
    }
}

void search_add(struct search *search, struct id_span source) {
    int64_t first = search->sentence_count * search->beam;
    struct sentence next = sentence_for(search, source.count);
    int32_t *rows = search->beams[0].rows + first * search->context;
    for (int64_t i = 0; i <= next.prompt_tokens; i++) {
        rows[i] = (int32_t)(search->cache_rows + i);
    }
    search->sentences[search->sentence_count++] = next;
    search->beams[0].scores[first] = 0;
    search->tokens[next.first_cache_row] =
        next.source_tokens > 0 ? search->config->start_token : source.ids[next.prompt_tokens];
    search->cache_rows = next.first_cache_row + next.limit * search->beam;
    if (next.source_tokens > 0) {
        feed_add_source(&search->feed, source);
    } else {
        add_prompt(search, (struct id_span){source.ids, next.prompt_tokens}, rows);
    }
}

/* The `count` tokens that end in a row of the KV cache, in `search->sequence`. */
static struct id_span trace(struct search *search, int32_t row, int64_t count) {
    for (int64_t i = count - 1; i >= 0; i--, row = search->parents[row]) {
        search->sequence[i] = search->tokens[row];
    }
    return (struct id_span){search->sequence, count};
}

struct hypothesis search_result(struct search *search, int64_t index, int64_t rank) {
    int64_t count = search->sentences[index].finished;
    if (count == 0) {
        return (struct hypothesis){{search->sequence, 0}};
    }
    const struct finished *finished = &search->finished[index * search->beam + min64(rank, count - 1)];
    struct id_span ids = trace(search, finished->row, finished->length - 1);
    search->sequence[ids.count] = finished->token;
    ids.count += !end_tokens_have(&search->config->ends, finished->token);
    return (struct hypothesis){ids, finished->score};
}

/* One sentence at one decoding step. Its hypotheses have `length` tokens, counting the start token. */
struct source_step {
    struct search *search;
    int64_t index;
    int64_t length;
    int64_t first_row; /* where its hypotheses start in choice_scores and choice_ids */
};

struct continuation {
    int64_t hypothesis; /* -1 if there is none left */
    int32_t token;
    float score;
};

static struct beams *beams_at(struct search *search, int64_t length) {
    return &search->beams[(length - 1) % 2];
}

/* The KV cache rows of a hypothesis's generated tokens. The rows of its prompt come just before the returned
 * pointer. */
static int32_t *rows_of(const struct source_step *step, int64_t length, int64_t hypothesis) {
    struct search *search = step->search;
    return beams_at(search, length)->rows + (step->index * search->beam + hypothesis) * search->context +
           search->sentences[step->index].prompt_tokens;
}

/* Applies the model's rules to the choices of one hypothesis, which stay sorted. */
static void apply_rules(const struct source_step *step, int64_t hypothesis) {
    struct search *search = step->search;
    const struct search_rules *rules = &search->config->rules;
    const int count = search->beam_capacity.choices;
    float *scores = search->choice_scores + (step->first_row + hypothesis) * count;
    int32_t *ids = search->choice_ids + (step->first_row + hypothesis) * count;
    int32_t forced = step->length == search->sentences[step->index].limit && rules->last_token ? rules->last_token
                     : step->length == 1                                                       ? rules->first_token
                                                                                               : 0;
    if (forced) {
        for (int i = 0; i < count; i++) {
            scores[i] = i > 0 ? -INFINITY : 0;
        }
        ids[0] = forced - 1;
        return;
    }
    if (search_rules_spare_choices(rules) == 0) {
        return;
    }
    struct id_span sequence = trace(search, rows_of(step, step->length, hypothesis)[step->length - 1], step->length);
    float mass = 1;
    for (int i = 0; i < count; i++) {
        const int32_t id = ids[i];
        float score = search_rules_forbid(rules, sequence, id, end_tokens_have(&search->config->ends, id))
                          ? -INFINITY
                          : search_rules_penalize(rules, sequence, id, scores[i]);
        mass += score == scores[i] ? 0 : expf(score) - expf(scores[i]);
        int at = i;
        for (; at > 0 && scores[at - 1] < score; at--) {
            scores[at] = scores[at - 1];
            ids[at] = ids[at - 1];
        }
        scores[at] = score;
        ids[at] = id;
    }
    for (int i = 0; rules->renormalizes && mass != 1 && mass > 0 && i < count; i++) {
        scores[i] -= logf(mass);
    }
}

/* Takes the best continuation that is left. The choices of each hypothesis are sorted, so this merges sorted lists. */
static struct continuation take_best(const struct source_step *step) {
    struct search *search = step->search;
    const float *scores = beams_at(search, step->length)->scores + step->index * search->beam;
    struct continuation best = {-1};
    for (int64_t h = 0; h < search->sentences[step->index].running; h++) {
        int64_t at = (step->first_row + h) * search->beam_capacity.choices + search->next_choices[h];
        if (search->next_choices[h] < search->beam_capacity.choices && search->choice_scores[at] > -INFINITY &&
            (best.hypothesis < 0 || scores[h] + search->choice_scores[at] > best.score)) {
            best = (struct continuation){h, search->choice_ids[at], scores[h] + search->choice_scores[at]};
        }
    }
    if (best.hypothesis >= 0) {
        search->next_choices[best.hypothesis]++;
    }
    return best;
}

static float final_score(const struct search *search, float score, int64_t length) {
    return (float)(score / pow((double)length, search->spec->length_penalty));
}

static void finish(const struct source_step *step, struct continuation last) {
    struct search *search = step->search;
    struct sentence *sentence = &search->sentences[step->index];
    struct finished *list = search->finished + step->index * search->beam;
    const struct finished next = {final_score(search, last.score, step->length),
                                  rows_of(step, step->length, last.hypothesis)[step->length - 1], last.token,
                                  (int32_t)step->length};
    if (sentence->finished == search->beam && next.score <= list[search->beam - 1].score) {
        return;
    }
    sentence->finished += sentence->finished < search->beam;
    int64_t at = sentence->finished - 1;
    for (; at > 0 && list[at - 1].score < next.score; at--) {
        list[at] = list[at - 1];
    }
    list[at] = next;
}

/* Whether no running hypothesis is expected to beat a finished one, by the model's early_stopping. */
static bool is_settled(const struct source_step *step) {
    struct search *search = step->search;
    const struct sentence *sentence = &search->sentences[step->index];
    enum stopping_rule rule = search->beam > 1 ? search->config->rules.stopping : STOP_WHEN_BEAM_IS_FULL;
    float leading = beams_at(search, step->length + 1)->scores[step->index * search->beam];
    return sentence->finished == search->beam &&
           (rule == STOP_WHEN_BEAM_IS_FULL ||
            final_score(search, leading, rule == STOP_IF_UNABLE_TO_IMPROVE ? sentence->limit : step->length) <=
                search->finished[(step->index + 1) * search->beam - 1].score);
}

static void extend(const struct source_step *step, struct continuation next, int64_t hypothesis) {
    struct search *search = step->search;
    int32_t *rows = rows_of(step, step->length + 1, hypothesis);
    int64_t prompt = search->sentences[step->index].prompt_tokens;
    memcpy(rows - prompt, rows_of(step, step->length, next.hypothesis) - prompt,
           (size_t)(prompt + step->length) * sizeof *rows);
    rows[step->length] =
        (int32_t)(search->sentences[step->index].first_cache_row + step->length * search->beam + hypothesis);
    search->tokens[rows[step->length]] = next.token;
    search->parents[rows[step->length]] = rows[step->length - 1];
    beams_at(search, step->length + 1)->scores[step->index * search->beam + hypothesis] = next.score;
}

/* Replaces a sentence's running hypotheses by their best continuations, and sets aside those that end. */
static void advance(const struct source_step *step) {
    struct search *search = step->search;
    struct sentence *sentence = &search->sentences[step->index];
    int64_t running = 0;
    memset(search->next_choices, 0, (size_t)search->beam * sizeof(int64_t));
    for (int64_t hypothesis = 0; hypothesis < sentence->running; hypothesis++) {
        apply_rules(step, hypothesis);
    }
    for (int64_t rank = 0; rank < 2 * search->beam && running < search->beam; rank++) {
        struct continuation next = take_best(step);
        if (next.hypothesis < 0) {
            break;
        }
        if (!end_tokens_have(&search->config->ends, next.token) && step->length < sentence->limit) {
            extend(step, next, running++);
        } else if (rank < search->beam) {
            finish(step, next);
        }
    }
    const struct finished *best = &search->finished[step->index * search->beam];
    sentence->running = is_settled(step) ? 0 : running;
    search->unended += sentence->finished > 0 && best->length == sentence->limit &&
                       (search->config->rules.last_token || !end_tokens_have(&search->config->ends, best->token));
}

/* Runs one decoding step for all running hypotheses, and reads their top-k next tokens. Returns the number of
 * hypotheses. */
static int64_t compute_choices(struct search *search, int64_t length) {
    struct executor *executor = search->feed.executor;
    for (struct source_step step = {search, 0, length}; step.index < search->sentence_count; step.index++) {
        const struct sentence *sentence = &search->sentences[step.index];
        if (sentence->running > 0 && sentence->source_tokens > 0) {
            feed_select_source(&search->feed, sentence->first_source_row, sentence->source_tokens);
        }
        search->feed.whole_length = sentence->prompt_tokens + 1; /* the cache keeps the prompt's LongRoPE frequencies */
        for (int64_t h = 0; h < sentence->running; h++) {
            const int32_t *rows = rows_of(&step, length, h);
            feed_add_hypothesis(&search->feed, (struct id_span){&search->tokens[rows[length - 1]], 1},
                                rows - sentence->prompt_tokens, sentence->prompt_tokens + length);
        }
    }
    int64_t count = search->feed.rows[ROWS_SEQUENCES];
    int64_t bytes = count * search->beam_capacity.choices * FLOAT_BYTES;
    run_decoder(search);
    value_read(&executor->values, executor_port(executor, SEGMENT_DECODE, PORT_RESULT), 0, search->choice_scores,
               bytes);
    value_read(&executor->values, executor_port(executor, SEGMENT_DECODE, PORT_CHOICES), 0, search->choice_ids, bytes);
    return count;
}

bool search_run(struct search *search, const snug_observer *observer, snug_error *error) {
    run_decoder(search);
    bool ok = true;
    for (int64_t length = 1; ok && compute_choices(search, length) > 0; length++) {
        ok = may_continue(observer, error) && value_store_check(&search->feed.executor->values, error) &&
             (isfinite(search->choice_scores[0]) ||
              FAIL(error, SNUG_FAILED, "the model gives NaN or infinity. Its training may have diverged."));
        for (struct source_step step = {search, 0, length}; ok && step.index < search->sentence_count; step.index++) {
            int64_t rows = search->sentences[step.index].running;
            if (rows > 0) {
                advance(&step);
            }
            step.first_row += rows;
        }
    }
    search->sentence_count = 0;
    search->cache_rows = 0;
    return ok;
}
