/* Writes a model card's metadata and its sections. Of a history, only numbers and plain names reach the card. */
#include "infer/pretrained/model_card.h"

#include "data/store/summary.h"
#include "models/config_labels.h"

#include <math.h>

static const json_t *training_of(const struct model_card *card) {
    return json_object_get(card->history, TRAINING_KEY);
}

/* Whether the text needs no escape in YAML's quotes or in Markdown. */
static bool is_plain(const char *text) {
    return *text && !text[strspn(text, PLAIN_NAME_CHARACTERS "+")];
}

static double figure_of(const json_t *json, const char *key) {
    return json_is_number(json_object_get(json, key)) ? json_number_value(json_object_get(json, key)) : NAN;
}

/* The base model's name on the hub, or NULL if it has none. */
static const char *base_of(const struct model_card *card) {
    const char *name = json_text_or(training_of(card), "base_model", "");
    return has_hub_form(name) && !strchr(name, '@') ? name : NULL;
}

static bool is_fine_tuned(const struct model_card *card) {
    return json_is_true(json_object_get(training_of(card), "fine_tuned"));
}

static void put_metadatum(struct buffer *text, const char *key, const char *value) {
    if (value && *value) {
        buffer_print(text, "%s: \"%s\"\n", key, value);
    }
}

static const char *pipeline_of(const struct model_config *config) {
    return config->head.output == OUTPUT_LABELS      ? "text-classification"
           : config->head.output == OUTPUT_EMBEDDING ? "sentence-similarity"
           : config->family->is_bidirectional        ? "fill-mask"
           : config->family->has_encoder             ? "translation"
                                                     : "text-generation";
}

static void put_metadata(struct buffer *text, const struct model_card *card, const struct licence *licence) {
    static const char *const libraries[] = {
        [CARD_MODEL] = "transformers", [CARD_ADAPTER] = "peft", [CARD_OLLAMA] = "gguf", [CARD_CT2] = "ctranslate2"};
    const char *relation = card->kind == CARD_ADAPTER ? "adapter"
                           : is_fine_tuned(card)      ? "finetune"
                           : card->is_quantized       ? "quantized"
                                                      : NULL;
    buffer_print(text, "---\nlibrary_name: %s\npipeline_tag: %s\n", libraries[card->kind], pipeline_of(card->config));
    put_metadatum(text, "base_model", base_of(card));
    put_metadatum(text, "base_model_relation", base_of(card) ? relation : NULL);
    put_metadatum(text, "license", licence->id.text);
    put_metadatum(text, "license_name", licence->name.text);
    put_metadatum(text, "license_link", licence->link.text);
    buffer_print(text, "tags:\n- snug\n%s%s%s---\n", card->kind == CARD_ADAPTER ? "- lora\n" : "",
                 card->kind == CARD_OLLAMA ? "- gguf\n- ollama\n" : "", card->is_chat ? "- conversational\n" : "");
}

static void put_introduction(struct buffer *text, const struct model_card *card) {
    const struct model_config *config = card->config;
    const char *base = base_of(card);
    const char *revision = json_text_or(training_of(card), "base_revision", "");
    const char *what = card->kind == CARD_ADAPTER ? "A LoRA adapter for"
                       : is_fine_tuned(card)      ? "A fine-tuned"
                       : base                     ? "An export of"
                                                  : "A";
    buffer_print(text, "\n# %s %s%s\n\n", what, base ? base : config->family->model_type, base ? "" : " model");
    buffer_print(text, "The model is a `%s` with %d layer%s of width %d, and a context of %s tokens.",
                 model_class_name(config).text, config->layers, plural(config->layers), config->width,
                 format_count(config->positions).text);
    if (base) {
        buffer_print(text, " Its base model is [`%s`](https://huggingface.co/%s)", base, base);
        buffer_print(text, is_plain(revision) ? ", at revision `%s`." : ".%.0s", revision);
    } else if (card->kind == CARD_ADAPTER) {
        buffer_print(text, " The adapter's base model was a local folder, which `adapter_config.json` names.");
    } else if (training_of(card) && !is_fine_tuned(card)) {
        buffer_print(text, " It was trained from scratch.");
    }
    if (card->exported_as) {
        buffer_print(text, " snug exported its weights as %s%s.", card->exported_as,
                     config->lora.rank > 0 ? ", with a LoRA adapter merged in" : "");
    }
    buffer_print(text, "\n");
}

/* PEFT would take the end tokens from the base model's generation_config.json, so an adapter's own is loaded by hand.
 */
static void put_python(struct buffer *text, const struct model_card *card) {
    const char *head = card->config->family->has_encoder ? "Seq2SeqLM" : "CausalLM";
    bool is_adapter = card->kind == CARD_ADAPTER;
    buffer_print(text,
                 is_adapter ? "```python\nfrom peft import AutoPeftModelFor%s\n"
                              "from transformers import AutoTokenizer, GenerationConfig\n"
                            : "```python\nfrom transformers import AutoModelFor%s, AutoTokenizer\n",
                 head);
    buffer_print(text,
                 "\nname = \".\"  # this folder, or its name on the hub\n"
                 "tokenizer = AutoTokenizer.from_pretrained(name)\nmodel = Auto%sModelFor%s.from_pretrained(name)\n",
                 is_adapter ? "Peft" : "", head);
    buffer_print(text, "%s\n",
                 card->is_chat ? "messages = [{\"role\": \"user\", \"content\": \"Hello\"}]\n"
                                 "inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, "
                                 "return_dict=True, return_tensors=\"pt\")"
                               : "inputs = tokenizer(\"Hello\", return_tensors=\"pt\")");
    buffer_print(text,
                 "output = model.generate(**inputs, %smax_new_tokens=%d)\nprint(tokenizer.decode(output[0]))\n```\n",
                 is_adapter ? "generation_config=GenerationConfig.from_pretrained(name), " : "",
                 (int)clamp64(card->config->positions / 4, 1, 100));
}

/* CTranslate2 reads no generation_config.json, so the call carries the model's beam and its first token. */
static void put_ctranslate2(struct buffer *text, const struct model_config *config) {
    buffer_print(text,
                 "```python\nimport ctranslate2\nfrom transformers import AutoTokenizer\n\n"
                 "name = \".\"  # this folder\ntokenizer = AutoTokenizer.from_pretrained(name)\n"
                 "translator = ctranslate2.Translator(name)\n"
                 "source = tokenizer.convert_ids_to_tokens(tokenizer.encode(\"Hello\"))\n"
                 "result = translator.translate_batch([source], beam_size=%d",
                 config->beam ? config->beam : 4);
    if (config->rules.first_token) {
        buffer_print(text, ", target_prefix=[tokenizer.convert_ids_to_tokens([%d])]", config->rules.first_token - 1);
    }
    buffer_print(text, ")[0]\nids = tokenizer.convert_tokens_to_ids(result.hypotheses[0])\n"
                       "print(tokenizer.decode(ids, skip_special_tokens=True))\n```\n");
}

/* For a model that writes no text. */
static void put_pipeline(struct buffer *text, const struct model_card *card) {
    const struct model_config *config = card->config;
    if (config->head.output == OUTPUT_EMBEDDING) {
        buffer_print(text, "```python\nfrom sentence_transformers import "
                           "SentenceTransformer\n\nprint(SentenceTransformer(\".\").encode([\"Hello\"]))\n```\n");
    } else if (card->kind == CARD_ADAPTER && config->head.output == OUTPUT_LABELS) {
        buffer_print(text, "```python\nfrom peft import AutoPeftModelForSequenceClassification\n"
                           "from transformers import AutoConfig, pipeline\n\n"
                           "labels = AutoConfig.from_pretrained(\".\", subfolder=\"" LABELS_FOLDER "\")\n"
                           "model = AutoPeftModelForSequenceClassification.from_pretrained(\n"
                           "    \".\", id2label=labels.id2label, problem_type=labels.problem_type\n)\n"
                           "print(pipeline(\"text-classification\", model=model, tokenizer=\".\")(\"Hello\", "
                           "truncation=True))\n```\n");
    } else {
        buffer_print(text,
                     "```python\nfrom transformers import pipeline\n\nmodel = pipeline(\"%s\", "
                     "model=\".\")\nprint(model(%s))\n```\n",
                     pipeline_of(config),
                     config->head.output == OUTPUT_LABELS ? "\"Hello\", truncation=True"
                                                          : "f\"Hello {model.tokenizer.mask_token}\"");
    }
    if (config->head.output != OUTPUT_TOKENS) {
        buffer_print(text, "\nWith snug, in this folder:\n\n```sh\necho Hello | snug %s --model .\n```\n",
                     config->head.output == OUTPUT_LABELS ? "classify" : "embed");
    }
}

static void put_usage(struct buffer *text, const struct model_card *card) {
    const struct input_format *input = &card->config->input;
    buffer_print(text, "\n## Use\n\n");
    if (card->kind == CARD_OLLAMA) {
        buffer_print(text, "In this folder:\n\n```sh\nollama create my-model -f Modelfile\nollama run my-model\n```\n\n"
                           "llama.cpp loads `model.gguf` as it is.\n");
        return;
    }
    if (card->kind == CARD_CT2) {
        put_ctranslate2(text, card->config);
    } else if (!model_writes_text(card->config)) {
        put_pipeline(text, card);
    } else {
        put_python(text, card);
        buffer_print(text, "\nWith snug, in this folder:\n\n```sh\nsnug %s\n```\n",
                     card->config->family->has_encoder ? "translate --model ."
                     : card->is_chat                   ? "chat --model ."
                                                       : "generate --model . --prompt Hello");
    }
    if ((input->prefix && *input->prefix) || (input->source_field && strchr(input->source_field, '{'))) {
        buffer_print(text, "\nThe model's inputs had a fixed prefix or pattern, which `snug_input` in "
                           "`generation_config.json` records.\n");
    }
}

static void put_count(struct buffer *text, const char *label, const json_t *json, const char *key) {
    if (json_is_integer(json_object_get(json, key))) {
        buffer_print(text, "| %s | %s |\n", label, format_count(json_integer_value(json_object_get(json, key))).text);
    }
}

static void put_training(struct buffer *text, const struct model_card *card) {
    const json_t *training = training_of(card);
    if (!json_is_integer(json_object_get(card->history, "step"))) {
        return;
    }
    buffer_print(text, "\n## Training\n\nThe model was trained with snug.\n\n| setting | value |\n| --- | --- |\n");
    put_count(text, "updates", card->history, "step");
    put_count(text, "tokens in the loss", training, "tokens");
    if (isfinite(figure_of(training, "epochs"))) {
        buffer_print(text, "| epochs | %.3g |\n", figure_of(training, "epochs"));
    }
    put_count(text, "the weights are the best checkpoint's, of step", training, "best_step");
    put_count(text, "the weights are the mean of the last checkpoints, at most", training, "average");
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(training, "options"), name, value) {
        if (is_plain(name) && json_is_string(value) && is_plain(json_string_value(value))) {
            buffer_print(text, "| `--%s` | %s |\n", name, json_string_value(value));
        }
    }
}

static void put_score(struct buffer *text, const char *label, int digits, double score, double before) {
    if (isfinite(score)) {
        buffer_print(text, "| %s | %.*f", label, digits, score);
        buffer_print(text, isfinite(before) ? ", from %.*f before fine-tuning |\n" : " |\n", digits, before);
    }
}

static void put_scores(struct buffer *text, const struct model_card *card) {
    const json_t *training = training_of(card);
    double loss = figure_of(card->history, "validation_loss");
    double bleu = figure_of(card->history, "bleu");
    double overlap = figure_of(training, "overlap");
    if (!isfinite(loss) && !isfinite(bleu)) {
        return;
    }
    buffer_print(text, "\n## Validation\n\nThese scores are on the run's own validation data");
    if (overlap >= 0 && overlap <= 1) {
        buffer_print(text, " (%s)", overlap_text(overlap).text);
    }
    buffer_print(text, "%s.\n\n| score | value |\n| --- | --- |\n",
                 card->exported_as ? ", and were measured before the export" : "");
    put_score(text, "loss", 4, loss, figure_of(training, "baseline_loss"));
    const double score = figure_of(card->history, "score");
    put_score(text, "perplexity", 2, isnan(score) ? exp(loss) : NAN, exp(figure_of(training, "baseline_loss")));
    put_score(text, head_score_name(&card->config->head), 4, score, NAN);
    put_score(text, "BLEU", 2, bleu, figure_of(training, "baseline_bleu"));
}

bool model_card_add(struct sealed_writer *folder, const struct model_card *card, snug_error *error) {
    struct licence licence;
    struct buffer text = {0};
    if (!licence_read(&licence, card->origin, error)) {
        return false;
    }
    put_metadata(&text, card, &licence);
    put_introduction(&text, card);
    put_usage(&text, card);
    put_training(&text, card);
    put_scores(&text, card);
    bool ok = sealed_add_editable(folder, CARD_NAME, &text, error);
    buffer_free(&text);
    return ok;
}
