/* The fuzz targets, one for each parser of outside files. */
#include "fuzz/targets.h"

#include "base/escape.h"
#include "data/jinja/json.h"
#include "data/jinja/template.h"
#include "data/template/affixes.h"
#include "data/template/sources.h"
#include "data/tokenizer/config.h"
#include "data/tokenizer/encoder.h"
#include "infer/pretrained/companions.h"
#include "models/config_json.h"
#include "models/formats/adapter.h"
#include "models/formats/safetensors.h"
#include "os/folder.h"
#include "support/library.h"

bool accepted_or_blamed(bool ok) {
    bool lacks_memory = failure.status == SNUG_FAILED && strstr(failure.message, "Close other programs");
    check(ok || (failure.status != SNUG_OK && *failure.message && !lacks_memory), "refused with the status %d: %s",
          failure.status, failure.message);
    return ok;
}

static void check_is_json(void *context, const snug_event *event) {
    (void)context;
    if (event->json && event->kind == SNUG_EVENT_RESULT) {
        parse_lines(path_format("%s\n", strlen(event->json) < PATH_MAX ? event->json : "{}").text, NULL);
    }
}

static bool peeks(const char *path, const char *options, struct span input) {
    write_bytes(path, input.text, input.length);
    return accepted_or_blamed(run_command(path_format("peek --all true --data %s %s", path, options).text,
                                          &(snug_observer){check_is_json}) == SNUG_OK);
}

static bool accepts_csv(struct span input) {
    peeks("a.tsv", "--bad-records skip --source-field 1 --target-field 2", input);
    peeks("a", "--documents paragraph --bad-records skip", input);
    peeks("a.csv", "--bad-records skip --text-field 1 --label-field 2", input);
    return peeks("a.csv", "", input);
}

static bool accepts_json(struct span input) {
    peeks("a.jsonl", "--bad-records skip --source-field a.b --target-field {text}:{c}", input);
    peeks("a.jsonl", "--chat true --bad-records skip --source-field prompt --target-field completion", input);
    peeks("a.json", "--source-field text --target-field label", input);
    peeks("a.jsonl", "--bad-records skip --label-field label", input);
    peeks("a.jsonl", "--bad-records skip --task dpo", input);
    return peeks("a.json", "", input);
}

static bool accepts_archive(struct span input) {
    peeks("a", "--bad-records skip --data-kind all", input);
    return peeks("a.zip", "", input);
}

static bool accepts_tmx(struct span input) {
    peeks("a", "--source-language en --target-language pt-BR --bad-records skip", input);
    peeks("a.tmx", "--text-field {de}:{fr} --bad-records skip", input);
    return peeks("a.tmx", "", input);
}

static bool use_tokenizer(const struct tokenizer *tokenizer) {
    struct encoder *encoder = encoder_create(tokenizer, &failure);
    struct token_list ids = {0};
    struct buffer bytes = {0};
    bool is_joined = true;
    bool ok =
        encoder && encode(encoder, span_of(" Ab a\u00E9 12 <m>ab's\n\n\uFB01 \u4E2D\U0001F600</s>  "), &ids, &failure);
    for (int64_t i = 0; ok && i < ids.count; i++) {
        check(ids.ids[i] >= 0 && ids.ids[i] < tokenizer->token_count, "the id %d is no token", ids.ids[i]);
        tokenizer_decode(tokenizer, ids.ids[i], &is_joined, &bytes);
    }
    buffer_free(&bytes);
    token_list_free(&ids);
    encoder_free(encoder);
    return ok;
}

static bool accepts_tokenizer(struct span input) {
    struct tokenizer tokenizer = {0};
    struct chat_sources sources;
    write_bytes("tokenizer.json", input.text, input.length);
    write_bytes(TOKENIZER_CONFIG_NAME, input.text, input.length);
    bool ok = accepted_or_blamed(tokenizer_load(&tokenizer, "tokenizer.json", &failure) && use_tokenizer(&tokenizer));
    tokenizer_free(&tokenizer);
    write_bytes("vocab.txt", input.text, input.length);
    remove(TOKENIZER_CONFIG_NAME);
    ok |= accepted_or_blamed(tokenizer_load(&tokenizer, "vocab.txt", &failure) && use_tokenizer(&tokenizer));
    tokenizer_free(&tokenizer);
    write_bytes(TOKENIZER_CONFIG_NAME, input.text, input.length);
    ok |= accepted_or_blamed(
        chat_sources_read(&sources, &(struct chat_choice){"tokenizer.json", .is_chat = true}, &failure));
    chat_sources_free(&sources);
    return ok;
}

static bool accepts_sentencepiece(struct span input) {
    struct tokenizer tokenizer = {0};
    write_bytes("a.model", input.text, input.length);
    bool ok = accepted_or_blamed(tokenizer_load(&tokenizer, "a.model", &failure) && use_tokenizer(&tokenizer));
    tokenizer_free(&tokenizer);
    return ok;
}

/* Reads a tensor as if a model's configuration called for exactly the shape that the file states. */
static bool read_tensor(const struct safetensors *file, const char *name, const json_t *sizes) {
    struct tensor_shape shape = {json_array_size(sizes) == 1 ? 1 : 2, 1, 1};
    struct stored_tensor tensor;
    if (!json_integer_within(json_array_get(sizes, 0), 1, MAX_VOCABULARY,
                             shape.dimensions == 1 ? &shape.columns : &shape.rows) ||
        (shape.dimensions == 2 && !json_integer_within(json_array_get(sizes, 1), 1, MAX_FFN, &shape.columns))) {
        shape.rows = shape.columns = 1;
    }
    int64_t count = shape.rows * shape.columns;
    return safetensors_find(file, name, shape, &tensor, &failure) &&
           safetensors_read(tensor, 0, count, scratch_memory(count, sizeof(float)), &failure);
}

static bool reads_all_tensors(const char *path) {
    struct safetensors file;
    bool ok = safetensors_open(&file, path, &failure);
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (file.header, name, entry) {
        ok = ok && read_tensor(&file, name, json_object_get(entry, "shape"));
    }
    safetensors_close(&file);
    return accepted_or_blamed(ok);
}

/* An input that starts with a brace is taken as a safetensors header, and gets a length before it and some data after
 * it. */
static bool accepts_safetensors(struct span input) {
    enum { DATA_BYTES = 64 };
    bool is_header = span_starts_with(input, span_of("{"));
    int64_t start = is_header ? sizeof input.length : 0;
    char *bytes = scratch_memory(start + input.length + DATA_BYTES, 1);
    memcpy(bytes, &input.length, (size_t)start);
    memcpy(bytes + start, input.text, (size_t)input.length);
    write_bytes("a.safetensors", bytes, start + input.length + (is_header ? DATA_BYTES : 0));
    write_bytes("a" INDEX_SUFFIX, input.text, input.length);
    struct safetensors file;
    accepted_or_blamed(safetensors_open(&file, "a" INDEX_SUFFIX, &failure));
    safetensors_close(&file);
    return reads_all_tensors("a.safetensors");
}

static bool accepts_pytorch(struct span input) {
    write_bytes("a.bin", input.text, input.length);
    return reads_all_tensors("a.bin");
}

static void try_generation_config(struct span input) {
    struct model_config config = {.vocabulary = 100};
    struct generation_config generation;
    struct affixes affixes = {0};
    write_bytes("generation_config.json", input.text, input.length);
    accepted_or_blamed(
        generation_config_read(&generation, &(struct trained_model){.folder = {"."}}, &config, &failure) &&
        affixes_create(&affixes, config.input.prefix, config.input.source_field, &failure));
    accepted_or_blamed(generation_config_read_rules(&(struct trained_model){.folder = {"."}}, &config, NULL, &failure));
    affixes_free(&affixes);
    generation_config_free(&generation);
    assert_ok(folder_remove("generation_config.json", &failure));
}

/* An adapter is accepted if its file is valid, even if it does not suit the model that it is then applied to. */
static bool accepts_adapter(struct span input) {
    struct lora lora = {0};
    struct path base;
    write_bytes(ADAPTER_CONFIG_NAME, input.text, input.length);
    bool ok = accepted_or_blamed(adapter_config_read(ADAPTER_CONFIG_NAME, &lora, &base, &failure));
    if (ok) {
        struct model_config config;
        assert_ok(model_config_for_arch("gpt-tiny", &config, &failure));
        config.lora = lora;
        accepted_or_blamed(adapter_bind(".", &config, &failure));
        names_free(&config.lora.targets);
    }
    assert_ok(folder_remove(ADAPTER_CONFIG_NAME, &failure));
    return ok;
}

static bool accepts_configuration(struct span input) {
    try_generation_config(input);
    bool is_adapter = accepts_adapter(input);
    write_bytes("config.json", input.text, input.length);
    const char *plan = "plan --arch ./config.json --threads 1 --recompute none --offload none --memory 1G";
    return accepted_or_blamed(run_command(plan, NULL) == SNUG_OK) || is_adapter;
}

/* The run file is only loaded and not run, since it may name any path. */
static bool accepts_run_file(struct span input) {
    write_bytes("run.yml", input.text, input.length);
    snug_options *options = snug_options_create("train", &failure);
    bool ok = options && snug_options_load(options, "run.yml", &failure) == SNUG_OK;
    snug_options_free(options);
    return accepted_or_blamed(ok);
}

/* JSON that is accepted must be written in a form that reads back as the same text. */
static bool accepts_variables(struct jinja_arena *arena, struct span json, struct jinja_value *variables) {
    if (!accepted_or_blamed(jinja_parse_json(arena, json, variables, &failure))) {
        return false;
    }
    struct buffer first = {0};
    struct buffer second = {0};
    struct jinja_value again;
    jinja_append_json(&first, *variables);
    assert_ok(jinja_parse_json(arena, buffer_span(&first), &again, &failure));
    jinja_append_json(&second, again);
    check(spans_equal(buffer_span(&first), buffer_span(&second)), "%s reads back as %s", first.data, second.data);
    buffer_free(&first);
    buffer_free(&second);
    return true;
}

static void check_rendering(const struct jinja_output *output) {
    check(is_utf8(buffer_span(&output->text)), "the text is not UTF-8");
    for (int64_t i = 0; i < output->generated_count; i++) {
        struct jinja_range range = output->generated[i];
        check(0 <= range.start && range.start <= range.end && range.end <= output->text.length,
              "a range is outside the text");
    }
}

/* The input is the template's variables as one line of JSON, and then the template. */
static bool accepts_template(struct span input) {
    int64_t line_end = span_find(input, 0, span_of("\n"));
    struct jinja_arena arena = {0};
    struct jinja_output output = {0};
    struct jinja_value variables;
    bool has_variables = accepts_variables(&arena, span_between(input, 0, line_end), &variables);
    struct jinja_template *template = jinja_compile(span_between(input, line_end, input.length), &failure);
    bool ok = accepted_or_blamed(template && jinja_render(template, &variables, 1, 0, &output, &failure));
    check_rendering(&output);
    jinja_output_free(&output);
    jinja_template_free(template);
    jinja_arena_free(&arena);
    return ok && has_variables;
}

const struct target targets[] = {{"csv", accepts_csv},
                                 {"json", accepts_json},
                                 {"archive", accepts_archive},
                                 {"tmx", accepts_tmx},
                                 {"tokenizer", accepts_tokenizer},
                                 {"sentencepiece", accepts_sentencepiece},
                                 {"pytorch", accepts_pytorch},
                                 {"safetensors", accepts_safetensors},
                                 {"configuration", accepts_configuration},
                                 {"run-file", accepts_run_file},
                                 {"template", accepts_template},
                                 {"store", accepts_store},
                                 {"checkpoint", accepts_checkpoint},
                                 {0}};
