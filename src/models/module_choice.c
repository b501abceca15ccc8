/* Chooses the modules that get LoRA adapters, by name or by regular expression, as PEFT does. */
#include "models/tuning.h"

#include "base/memory.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* An adapter comes from a stranger, so its expression may take only this many steps for each name. */
enum { MAX_MATCH_STEPS = 100000 };

/* An encoder-decoder's embedding can have no adapter. PEFT would give the encoder one and the decoder another, and the
 * merged model would have no place for two tables. A joined vocabulary has other rows in files than in the program. */
bool module_choice_open(struct module_choice *choice, const struct model_config *config, snug_error *error) {
    const struct tensor_names *names = config->family->names;
    struct model_config plain = model_config_untuned(config);
    struct program program = {0};
    *choice = (struct module_choice){0};
    bool ok = model_list_weights(&plain, &program, error);
    for (int i = 0; ok && i < program.parameter_count; i++) {
        const struct label module = module_of(program.parameters[i].name);
        const bool is_head =
            config->head.output == OUTPUT_LABELS && name_matches_any(module.text, &config->tuning.whole);
        ok = !program.parameters[i].is_linear || is_head || names_add(&choice->names, module.text, error);
    }
    program_free(&program);
    choice->linear_count = choice->names.count;
    return ok && (config->family->has_encoder || names_add(&choice->names, module_of(names->embedding).text, error)) &&
           (config->source_vocabulary || config->head.output != OUTPUT_TOKENS ||
            names_add(&choice->names, module_of(names->head).text, error)) &&
           (choice->is_chosen = memory_allocate(choice->names.count, sizeof(bool), error));
}

void module_choice_free(struct module_choice *choice) {
    names_free(&choice->names);
    memory_free(choice->is_chosen);
}

bool module_choice_set(struct module_choice *choice, const char *target, bool is_chosen) {
    bool is_all = strcmp(target, ALL_LINEAR) == 0;
    bool found = false;
    for (int64_t i = 0; i < choice->names.count; i++) {
        if (is_all ? i < choice->linear_count : module_is_named(choice->names.items[i], target)) {
            choice->is_chosen[i] = is_chosen;
            found = true;
        }
    }
    return found;
}

bool module_choice_set_matching(struct module_choice *choice, const char *expression, bool is_chosen,
                                snug_error *error) {
    int code = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                                        PCRE2_ANCHORED | PCRE2_ENDANCHORED, &code, &offset, NULL);
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    bool ok = (data && limits && pcre2_set_match_limit(limits, MAX_MATCH_STEPS) == 0) || FAIL_NO_MEMORY(error);
    bool is_usable = pattern != NULL;
    for (int64_t i = 0; ok && is_usable && i < choice->names.count; i++) {
        code = pcre2_match(pattern, (PCRE2_SPTR)choice->names.items[i], PCRE2_ZERO_TERMINATED, 0, 0, data, limits);
        choice->is_chosen[i] = code >= 0 ? is_chosen : choice->is_chosen[i];
        is_usable = code >= 0 || code == PCRE2_ERROR_NOMATCH;
    }
    if (ok && !is_usable) {
        struct label reason;
        pcre2_get_error_message(code, (PCRE2_UCHAR *)reason.text, sizeof reason.text);
        ok = FAIL(error, SNUG_INVALID, "the regular expression '%.100s' cannot be used: %s. Give a list of names.",
                  expression, reason.text);
    }
    pcre2_match_context_free(limits);
    pcre2_match_data_free(data);
    pcre2_code_free(pattern);
    return ok;
}

static bool is_kind_chosen(const struct module_choice *choice, const char *kind) {
    bool all = true;
    for (int64_t i = 0; all && i < choice->names.count; i++) {
        all = choice->is_chosen[i] || !module_is_named(choice->names.items[i], kind);
    }
    return all;
}

bool module_choice_targets(const struct module_choice *choice, struct names *targets, snug_error *error) {
    bool ok = true;
    for (int64_t i = 0; ok && i < choice->names.count; i++) {
        const char *name = choice->names.items[i];
        const char *kind = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
        ok = !choice->is_chosen[i] || module_is_listed(name, targets) ||
             names_add(targets, is_kind_chosen(choice, kind) ? kind : name, error);
    }
    return ok;
}
