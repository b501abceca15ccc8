/* Brings a source's placeholders and tags (data/records/placeholders.h) through translation.
 *
 * Such a source is translated twice. A model that knows them keeps them where they belong, so the translation of the
 * source as it is counts if it has them all. Otherwise that of the masked source does, in which a number stands in for
 * each placeholder, since models copy numbers, and the tags are left out. Whatever that translation lacks is put in at
 * the same relative position as in the source. */
#pragma once

#include "data/records/placeholders.h"
#include "data/tokenizer/tokenizer.h"

/* A text's placeholders, and the state of placing them. A zeroed struct is empty. */
struct masking {
    struct span source;
    struct masked *items;
    int64_t count;
    int64_t capacity;
    struct buffer text; /* the masked source */
    struct buffer bare; /* a translation without any placeholder */
    bool was_reordered; /* masking_restore has put placeholders such as %s back into the source's order */
    bool has_words;     /* the source has something to translate besides its placeholders */
};

/* Finds the placeholders of `source`, which must outlast their use, and masks them. The tokenizer's special tokens do
 * not count, nor does a tag such as <2de> that starts the source to steer the model. */
MUST_CHECK bool masking_begin(struct masking *masking, struct span source, const struct tokenizer *tokenizer,
                              snug_error *error);
/* Appends a translation of the source as it is, if that has each placeholder as often as the source has, and no other.
 * The model may have put spaces into them. Returns whether it has. */
bool masking_repair(struct masking *masking, struct span translation, struct buffer *result);
/* Appends a translation of the masked source, with the placeholders. */
void masking_restore(struct masking *masking, struct span translation, struct buffer *result);
void masking_free(struct masking *masking);

/* `at`, or the end of the placeholder that a cut there would split. */
int64_t cut_outside_placeholders(struct span text, int64_t at);
