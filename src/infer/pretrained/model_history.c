/* Gathers a model's history from its name, its manifest and the metadata of its card. */
#include "infer/pretrained/model_history.h"

#include "base/yaml.h"
#include "models/hub/confinement.h"

#include <ctype.h>

#define HUB_ADDRESS "https://huggingface.co/"
#define LICENCE_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-"
/* The cards of published models reach about 100 KiB. */
#define MAX_CARD_BYTES MIB

/* The name, with its organisation, of a model from the hub. Empty for a local model. */
static struct path repository_of(const struct trained_model *model) {
    struct path name = hub_name_split(model->name.text).repository;
    const char *organisation = hub_implied_organisation(name.text);
    return !has_hub_form(model->name.text) ? (struct path){{0}}
           : organisation                  ? path_join(organisation, name.text)
                                           : name;
}

static json_t *base_json(const struct trained_model *model, bool is_fine_tuned) {
    struct path repository = repository_of(model);
    return repository.text[0] ? json_pack("{sb ss ss}", "fine_tuned", is_fine_tuned, "base_model", repository.text,
                                          "base_revision", hub_name_split(model->name.text).revision.text)
                              : json_pack("{sb}", "fine_tuned", is_fine_tuned);
}

json_t *model_history_begin(const struct trained_model *origin) {
    return base_json(origin, origin->name.text[0]);
}

json_t *model_history_read(const struct trained_model *model, snug_error *error) {
    static const char *const keys[] = {"step", "validation_loss", "bleu", "score", TRAINING_KEY};
    bool has_adapter = model->adapter.text[0];
    const char *folder = has_adapter ? model->adapter.text : model->folder.text;
    json_t *manifest = NULL;
    json_t *history = json_object();
    bool is_ours = false;
    /* A model on the hub is the base of its own export, whatever a manifest beside it says. */
    bool ok = (history || FAIL_NO_MEMORY(error)) && sealed_has_format(folder, "snug ", &is_ours, error) &&
              (!is_ours || (!has_adapter && repository_of(model).text[0]) || sealed_peek(folder, &manifest, error));
    for (int i = 0; ok && i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(json_object_get(manifest, "content"), keys[i]);
        ok = !value || json_put(history, keys[i], json_incref(value), error);
    }
    if (ok && json_is_missing(history, TRAINING_KEY) && (has_adapter || repository_of(model).text[0])) {
        ok = json_put(history, TRAINING_KEY, base_json(model, has_adapter), error);
    }
    json_decref(manifest);
    json_decref(ok ? NULL : history);
    return ok ? history : NULL;
}

/* The YAML between a card's first line, which is ---, and the next such line. Empty if the card has none. */
static struct span metadata_of(struct span card) {
    card = span_after_byte_order_mark(card);
    int64_t end = span_find(card, 0, span_of("\n---"));
    return span_between(card, 0, span_starts_with(card, span_of("---")) && end < card.length ? end : 0);
}

/* A licence's identifier in lower case, as the hub has them. Of a list, it takes the only element. */
static struct label identifier_of(const json_t *value) {
    const char *text = json_string_value(json_array_size(value) == 1 ? json_array_get(value, 0) : value);
    struct label id = format_label("%s", text && strlen(text) < sizeof id.text ? text : "");
    for (char *letter = id.text; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return id.text[strspn(id.text, LICENCE_CHARACTERS)] ? (struct label){{0}} : id;
}

/* A link to a file of the base model's repository must become an address, since the new model lacks that file. */
static struct path address_of(const char *link, const char *repository) {
    if (span_starts_with(span_of(link), span_of("https://"))) {
        return path_format("%s", link[strspn(link, PLAIN_NAME_CHARACTERS ":/%#?=&+~")] ? "" : link);
    }
    bool is_file = *link && *repository && !link[strspn(link, PLAIN_NAME_CHARACTERS)];
    return is_file ? path_format(HUB_ADDRESS "%s/blob/main/%s", repository, link) : (struct path){{0}};
}

static bool read_card(struct licence *licence, const char *folder, const char *repository, snug_error *error) {
    struct path path = path_join(folder, CARD_NAME);
    struct buffer card = {0};
    snug_error fault = {0};
    json_t *metadata = *folder && path_is_regular(path.text) && file_check_confined(path.text, &fault) &&
                               file_load(path.text, MAX_CARD_BYTES, &card, &fault)
                           ? yaml_parse_mapping(metadata_of(buffer_span(&card)), path.text, &fault)
                           : NULL;
    *licence = (struct licence){.id = identifier_of(json_object_get(metadata, "license"))};
    if (strcmp(licence->id.text, "other") == 0) {
        licence->name = identifier_of(json_object_get(metadata, "license_name"));
        licence->link = address_of(json_text_or(metadata, "license_link", ""), repository);
    }
    bool ok = metadata || fault.status == SNUG_INVALID || error_forward(&fault, error);
    json_decref(metadata);
    buffer_free(&card);
    return ok;
}

bool licence_read(struct licence *licence, const struct trained_model *model, snug_error *error) {
    return read_card(licence, model->adapter.text, "", error) &&
           (licence->id.text[0] || read_card(licence, model->folder.text, repository_of(model).text, error));
}
