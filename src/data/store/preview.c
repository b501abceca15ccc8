/* Gathers the training stream of a record encoder in memory, with a loss mask. */
#include "data/store/preview.h"

#include "data/store/pairs.h"
#include "os/system.h"

/* A bundle's sequences are shown one after the other. Without a loss mask, all of a text is trained on. */
static bool take_bundle(struct preview *preview, const int32_t *numbers, snug_error *error) {
    const struct bundle bundle = bundle_at(numbers);
    struct token_list *marked = &preview->marked;
    bool ok = true;
    for (int i = 0; ok && preview->take && i < bundle_sequence_count(&bundle); i++) {
        marked->count = 0;
        ok = token_list_append(marked, bundle.sequences[i].ids, bundle.sequences[i].count, error);
        for (int64_t at = 0; !preview->format->is_marked && at < marked->count; at++) {
            marked->ids[at] = marked->ids[at] << MARK_BITS | MARK_SCORED;
        }
        ok = ok && preview->take(preview->context, token_list_span(marked), error);
    }
    return ok;
}

static bool gather(void *context, int stream, const int32_t *ids, int64_t count, snug_error *error) {
    struct preview *preview = context;
    struct token_list *marked = &preview->marked;
    if (stream == STREAM_INDEX) {
        preview->given = ids[ENTRY_SOURCE_TOKENS];
        preview->length = preview->given + ids[ENTRY_TARGET_TOKENS];
        marked->count = 0;
        return true;
    }
    if (preview->format->bundle_kind) {
        return take_bundle(preview, ids, error);
    }
    if (!token_list_append(marked, ids, count, error)) {
        return false;
    }
    for (int64_t i = marked->count - count; !preview->format->is_marked && i < marked->count; i++) {
        marked->ids[i] = marked->ids[i] << MARK_BITS | (i < preview->given ? 0 : MARK_SCORED);
    }
    bool is_complete = count > 0 && marked->count == preview->length;
    return !is_complete || !preview->take || preview->take(preview->context, token_list_span(marked), error);
}

bool preview_open(struct preview *preview, const struct example_recipe *recipe, const struct read_settings *reading,
                  snug_error *error) {
    *preview = (struct preview){.format = recipe->format};
    const struct record_encoding setup = {.append = recipe->format->append,
                                          .make_bundle = recipe->format->make_bundle,
                                          .tokenizers = &preview->tokenizers,
                                          .layout = &preview->layout,
                                          .context = recipe->context,
                                          .skips_broken = reading->skips_broken,
                                          .observer = reading->observer,
                                          .threads = 1,
                                          .counts = &preview->counts,
                                          .write = gather,
                                          .destination = preview};
    if (!example_recipe_load(recipe, "", local_seconds(), &preview->tokenizers, &preview->layout, error)) {
        return false;
    }
    layout_warn(&preview->layout, reading->observer);
    return record_encoder_open(&preview->encoder, &setup, error);
}

bool preview_add(struct preview *preview, const struct document_piece *piece, snug_error *error) {
    return preview->format->encode(&preview->encoder, SUBSET_TRAIN, piece, error) &&
           record_encoder_flush(&preview->encoder, error);
}

void preview_close(struct preview *preview) {
    record_encoder_close(&preview->encoder);
    chat_layout_close(&preview->layout);
    tokenizers_free(&preview->tokenizers);
    token_list_free(&preview->marked);
}
