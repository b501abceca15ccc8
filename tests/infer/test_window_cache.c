/* Generating and answering lines with a model whose KV cache is bounded by a sliding window. */
#include "app/spec/decoding.h"
#include "base/random.h"
#include "infer/generator.h"
#include "support/chat_model.h"

enum { WINDOW = 8, LONGEST = 700 };

/* Mistral has Llama's weights. */
static void make_windowed_model(void) {
    make_chat_model();
    json_t *config = scratch_json(json_load_file("run/model/config.json", 0, NULL));
    json_object_update_new(config,
                           json_pack("{ss s[s] si si}", "model_type", "mistral", "architectures", "MistralForCausalLM",
                                     "sliding_window", WINDOW, "max_position_embeddings", 32768));
    assert_int_equal(json_dump_file(config, "run/model/config.json", 0), 0);
    assert_int_equal(remove("run/model/chat_template.jinja"), 0);
}

/* Returns the options, which must outlast the model. */
static snug_options *load(struct loaded_model *model, const char *context) {
    snug_options *options = snug_options_create("generate", &failure);
    assert_ok(options && snug_options_set(options, "model", "run/model", &failure) == SNUG_OK &&
              snug_options_set(options, "context", context, &failure) == SNUG_OK &&
              snug_options_set(options, "threads", "1", &failure) == SNUG_OK);
    snug_options resolved = *options;
    assert_ok(load_by_options(model, &resolved, NULL, NULL, &failure));
    return options;
}

/* Computes the logits that follow `ids`, and returns how many tokens the generator took from its cache. */
static int64_t run_on(struct generator *generator, const int32_t *ids, int64_t count) {
    struct completion completion = {0};
    assert_ok(generator_set_sequence(generator, (struct id_span){ids, count}, &failure));
    int64_t reused = generator->cached;
    assert_ok(generator_sample(generator, &(struct generation_spec){.max_tokens = 1, .sampling.repetition_penalty = 1},
                               &completion, &failure));
    completion_free(&completion);
    return reused;
}

/* The ring has 256 rows beyond what one query needs, so the cache can go back 256 tokens from its greatest length. */
TEST(going_back_reuses_the_cache_while_it_has_the_keys_and_recomputes_otherwise) {
    static const struct {
        int64_t length;
        int64_t reused;
    } turns[] = {{200, 0},   {20, 19}, {700, 20}, {700 - 255, 700 - 256}, {700 - 256, 0}, {700, 700 - 256},
                 {600, 599}, {400, 0}, {300, 299}};
    int32_t ids[LONGEST];
    float logits[COUNT_OF(turns)][CHAT_TOKENS];
    struct loaded_model model;
    struct generator generator;
    for (int i = 0; i < LONGEST; i++) {
        ids[i] = (int32_t)(random_at(1, (uint64_t)i) % CHAT_TOKENS);
    }
    make_windowed_model();
    snug_options *options = load(&model, "1024");
    assert_ok(generator_open(&generator, &model, &failure));
    for (int i = 0; i < COUNT_OF(turns); i++) {
        assert_int_equal(run_on(&generator, ids, turns[i].length), turns[i].reused);
        memcpy(logits[i], generator.logits, sizeof logits[i]);
    }
    for (int i = 0; i < COUNT_OF(turns); i++) {
        generator_close(&generator);
        assert_ok(generator_open(&generator, &model, &failure));
        run_on(&generator, ids, turns[i].length);
        for (int id = 0; id < CHAT_TOKENS; id++) {
            assert_near(logits[i][id], generator.logits[id], 1e-3);
        }
    }
    generator_close(&generator);
    loaded_model_close(&model);
    snug_options_free(options);
}

/* Two layers have keys and values of 32 floats each. */
TEST(the_cache_is_as_large_for_any_context) {
    make_windowed_model();
    const char *const contexts[] = {"512", "32768"};
    for (int i = 0; i < COUNT_OF(contexts); i++) {
        struct loaded_model model;
        snug_options *options = load(&model, contexts[i]);
        const struct program *program = &model.run_plan.plan.program;
        int64_t bytes = 0;
        for (int id = 1; id < program->value_count; id++) {
            bytes += program->values[id].role == ROLE_CACHE ? value_bytes(&program->values[id]) : 0;
        }
        assert_int_equal(bytes, (int64_t)FLOAT_BYTES * 2 * 2 * (WINDOW - 1 + 256) * 32);
        loaded_model_close(&model);
        snug_options_free(options);
    }
}

/* The ring of a search has 383 rows. Some lines share it, and the long ones wrap around it alone. */
TEST(a_search_answers_long_and_short_lines_as_generating_does) {
    static const int lengths[] = {5, 280, 30, 700, 9, 360, 12};
    struct buffer lines = {0};
    struct buffer expected = {0};
    make_windowed_model();
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        char line[LONGEST + 1] = "";
        for (int j = 0; j < lengths[i]; j++) {
            line[j] = (char)('a' + random_at((uint64_t)i, (uint64_t)j) % 26);
        }
        json_t *events = parse_lines(
            snug_ok("generate --model run/model --temperature 0 --max-tokens 30 --threads 1 --json --prompt %s", line)
                .out,
            NULL);
        for (const char *at = json_text_or(json_array_get(events, json_array_size(events) - 1), "text", "absent"); *at;
             at++) {
            buffer_print(&expected, "%c", *at == '\n' || *at == '\r' ? ' ' : *at);
        }
        buffer_print(&expected, "\n");
        buffer_print(&lines, "%s\n", line);
    }
    write_text("lines.txt", buffer_text(&lines));
    assert_string_equal(snug_ok("translate --model run/model --beam 1 --max-tokens 30 --threads 1 <lines.txt").out,
                        buffer_text(&expected));
    buffer_free(&lines);
    buffer_free(&expected);
}
