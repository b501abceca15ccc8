/* The import's last rules: they explain each key that no other rule took, and that therefore sets no option. */
#include "app/import/conversion.h"

#include "base/numbers.h"
#include "base/yaml.h"

#define SPEED "it changes speed only"
#define PLANNED "the plan fits validation and translation into memory"

/* The first row whose pattern matches a key applies. `neutral` is the value at which OpenNMT behaves as snug does. A
 * key with that value is reported as not needed, and with any other as not supported. */
static const struct {
    const char *pattern;
    const char *neutral; /* "" stands for null, false or 0; NULL for a key that is never needed */
    const char *detail;
} other_keys[] = {
    {"*.num_threads", NULL, SPEED},
    {"*bucket_width", NULL, "no padding is computed"},
    {"*.prefetch_buffer_size", NULL, SPEED},
    {"*.batch_size", NULL, PLANNED},
    {"*.batch_type", NULL, PLANNED},
    {"train.sample_buffer_size", NULL, "the whole corpus is shuffled, in any memory"},
    {"train.save_summary_steps", NULL, "every update is in metrics.jsonl"},
    {"train.single_pass", NULL, "it asks for nothing"},
    {"eval.save_eval_predictions", NULL, "predictions are always saved"},
    {"eval.export_format", NULL, "a model is a folder that transformers loads"},
    {"eval.max_exports_to_keep", NULL, "every checkpoint is a model"},
    {"data.export_vocabulary_assets", NULL, "a model has its vocabularies"},
    {"params.loss_scale*", NULL, "fp32 needs no loss scale"},
    {"params.tflite_output_size", NULL, "it is for TensorFlow Lite"},
    {"params.average_loss_in_time", "true", "the loss is divided by tokens"},
    {"params.maximum_iterations", "", "a translation is limited by the context: see --max-tokens of snug translate"},
    {"params.maximum_decoding_length", "",
     "a translation is limited by the context: see --max-tokens of snug translate"},
    {"params*.weight_decay", "",
     "OpenNMT does not scale it by the learning rate, and weight-decay is: set that yourself"},
    {"params.optimizer_params.clip*", "", "snug clips by the norm of all gradients: see clip"},
    {"params.param_init", "", "weights start as snug starts them"},
    {"params.sampling_t*", "1", "translation searches, and does not sample"},
    {"params.num_hypotheses", "1", "give --n-best to snug translate"},
    {"infer.n_best", "1", "give --n-best to snug translate"},
    {"data.train_files_weights", "", "list the files under corpora, each with its weight"},
    {"params.scheduled_sampling_type", "constant", "the decoder always reads the reference"},
    {"params.scheduled_sampling_read_probability", "1", "the decoder always reads the reference"},
    {"params.decay_step_duration", "1", "it belongs to a schedule that is not carried over"},
    {"params.decay_*", "", "it belongs to a schedule that is not carried over"},
    {"*", "", "snug has nothing like it"},
};

/* A pattern has at most one *, which stands for any text. */
static bool key_matches(const char *pattern, struct span key) {
    struct span start = {pattern, (int64_t)strcspn(pattern, "*")};
    struct span end = span_of(pattern + start.length + (pattern[start.length] == '*'));
    int64_t gap = key.length - start.length - end.length;
    return (pattern[start.length] ? gap >= 0 : gap == 0) && span_starts_with(key, start) &&
           strcmp(key.text + start.length + gap, end.text) == 0;
}

static bool is_neutral(const json_t *value, const char *neutral) {
    if (strcmp(neutral, "true") == 0) {
        return yaml_is_true(value);
    }
    const char *text = json_string_value(value);
    return *neutral
               ? json_is_null(value) ||
                     (text && (strcmp(text, neutral) == 0 || strcmp(text, format_label("%s.0", neutral).text) == 0))
               : yaml_is_off(value);
}

void convert_other_keys(struct conversion *conversion) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (conversion->remaining, key, value) {
        int i = 0;
        while (!key_matches(other_keys[i].pattern, span_of(key)) && i + 1 < COUNT_OF(other_keys)) {
            i++;
        }
        if (strncmp(key, "source_", 7) == 0 || strncmp(key, "target_", 7) == 0) {
            resolve_key(conversion, key, KEY_NOT_SUPPORTED, "OpenNMT ignores it too, since it is not under data");
        } else if (!other_keys[i].neutral) {
            resolve_key(conversion, key, KEY_NOT_NEEDED, other_keys[i].detail);
        } else if (is_neutral(value, other_keys[i].neutral)) {
            resolve_key(conversion, key, KEY_NOT_NEEDED, "snug does the same without it");
        } else {
            resolve_key(conversion, key, KEY_NOT_SUPPORTED, other_keys[i].detail);
        }
    }
}
