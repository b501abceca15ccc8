/* Lays a bundle out as numbers, and finds its parts in them. */
#include "data/store/bundle.h"

int64_t bundle_size(const int32_t *header) {
    int64_t size = (int64_t)BUNDLE_HEADER + header[BUNDLE_LABELS] + header[BUNDLE_EXCERPT];
    for (int i = 0; i < MAX_BUNDLE_SEQUENCES; i++) {
        size += header[i];
    }
    return size;
}

struct bundle bundle_at(const int32_t *numbers) {
    struct bundle bundle = {.second_text = numbers[BUNDLE_SECOND_TEXT],
                            .labels = {numbers + BUNDLE_HEADER, numbers[BUNDLE_LABELS]},
                            .is_cut = numbers[BUNDLE_IS_CUT]};
    const int32_t *next = bundle.labels.ids + bundle.labels.count;
    for (int i = 0; i < MAX_BUNDLE_SEQUENCES; next += numbers[i++]) {
        bundle.sequences[i] = (struct id_span){next, numbers[i]};
    }
    bundle.excerpt = (struct id_span){next, numbers[BUNDLE_EXCERPT]};
    return bundle;
}

int bundle_sequence_count(const struct bundle *bundle) {
    int count = 0;
    while (count < MAX_BUNDLE_SEQUENCES && bundle->sequences[count].count > 0) {
        count++;
    }
    return count;
}

int64_t bundle_tokens(const struct bundle *bundle) {
    int64_t tokens = 0;
    for (int i = 0; i < MAX_BUNDLE_SEQUENCES; i++) {
        tokens += bundle->sequences[i].count;
    }
    return tokens;
}

bool bundle_append(struct token_list *numbers, const struct bundle *bundle, snug_error *error) {
    int32_t header[BUNDLE_HEADER] = {[BUNDLE_SECOND_TEXT] = bundle->second_text,
                                     [BUNDLE_LABELS] = (int32_t)bundle->labels.count,
                                     [BUNDLE_EXCERPT] = (int32_t)bundle->excerpt.count,
                                     [BUNDLE_IS_CUT] = bundle->is_cut};
    for (int i = 0; i < MAX_BUNDLE_SEQUENCES; i++) {
        header[i] = (int32_t)bundle->sequences[i].count;
    }
    bool ok = token_list_append(numbers, header, BUNDLE_HEADER, error) &&
              token_list_append(numbers, bundle->labels.ids, bundle->labels.count, error);
    for (int i = 0; ok && i < MAX_BUNDLE_SEQUENCES; i++) {
        ok = token_list_append(numbers, bundle->sequences[i].ids, bundle->sequences[i].count, error);
    }
    return ok && token_list_append(numbers, bundle->excerpt.ids, bundle->excerpt.count, error);
}
