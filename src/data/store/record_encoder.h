/* A record encoder turns records into the streams of a token store (store.h), on several threads. Its task's
 * example_format decides how. The streams go to a draft of a store, or to snug peek and snug plan, which therefore see
 * exactly what would be trained on. */
#pragma once

#include "data/store/bundle.h"
#include "data/store/summary.h"
#include "data/template/writer.h"
#include "data/tokenizer/encoder_pool.h"

struct record_encoder;

/* Writes one tokenized fragment of text. `ids` starts with the fragment's ids, and goes on with those of the later
 * fragments of its chunk. Fragments and chunks are defined in data/tokenizer/encoder_pool.h. */
typedef bool fragment_appender(struct record_encoder *encoder, const struct fragment *fragment, const int32_t *ids,
                               snug_error *error);
/* Receives the next ids of one of the store's streams. */
typedef bool stream_writer(void *destination, int stream, const int32_t *ids, int64_t count, snug_error *error);

/* One thread's state for making bundles (bundle_writer.h). */
struct bundle_work {
    struct encoder *encoder;
    struct example_writer *writer;
    struct token_list sequences[MAX_BUNDLE_SEQUENCES];
    struct token_list scratch;
    struct bundle bundle;
    struct record_outcome outcome;
};

/* Sets the sequences of `work->bundle`, or says in `work->outcome` why the record is dropped. */
typedef bool bundle_maker(struct bundle_work *work, const struct document_piece *record, snug_error *error);

struct record_encoding {
    fragment_appender *append;
    bundle_maker *make_bundle;
    struct labels *labels; /* numbers the records' labels; without it, bundles have none */
    const struct tokenizers *tokenizers;
    const struct chat_layout *layout; /* only for a format with `is_marked` */
    int64_t context;                  /* longer examples are cut or dropped */
    bool skips_broken;
    const snug_observer *observer;
    int threads;
    int64_t skipped_chunks; /* the chunks that an interrupted process has written already */
    struct counts *counts;  /* the totals to add to */
    stream_writer *write;
    void *destination;
    bool (*end_chunk)(void *destination, snug_error *error); /* is called after each chunk; may be NULL */
};

/* A zeroed encoder is closed. An open one must stay at its address. */
struct record_encoder {
    struct record_encoding setup;
    struct encoder_pool *encoder_pool;
    struct read_counts tally;  /* counts the records that were read, and those dropped before tokenizing */
    struct buffer texts[2];    /* scratch space */
    struct token_list example; /* scratch space for a fragment_appender */
    bool document_has_text;    /* an earlier document_piece of the current document was not empty */
    struct token_list labels;  /* scratch space */
    struct example_writer writers[MAX_ENCODING_THREADS];
    struct bundle_work bundle_work[MAX_ENCODING_THREADS];
};

/* Call record_encoder_close whether or not this succeeds. */
MUST_CHECK bool record_encoder_open(struct record_encoder *encoder, const struct record_encoding *setup,
                                    snug_error *error);
/* Writes all records that are still being tokenized. More may be added afterwards. */
MUST_CHECK bool record_encoder_flush(struct record_encoder *encoder, snug_error *error);
void record_encoder_close(struct record_encoder *encoder);

/* An `encode` for formats with `is_marked`: the threads lay the record out as examples (data/template/writer.h). */
MUST_CHECK bool record_encoder_lay_out(struct record_encoder *encoder, enum subset subset,
                                       const struct document_piece *record, snug_error *error);
/* For an `encode`: counts the current record as dropped, and returns true. */
bool record_drop(struct record_encoder *encoder, enum drop_reason reason);
/* On a thread: leaves what became of a record in its chunk, to be counted. `fault` describes a broken record. */
MUST_CHECK bool record_note_outcome(struct chunk *chunk, const struct record_outcome *outcome,
                                    const struct buffer *fault, snug_error *error);

/* For a fragment_appender: appends ids to one of the store's streams. */
MUST_CHECK bool record_encoder_write(struct record_encoder *encoder, int stream, const int32_t *ids, int64_t count,
                                     snug_error *error);
/* For a fragment_appender: counts an example before its ids are written, and adds it to the index if it is for
 * training. The example has `given` tokens outside the loss and `targets` in it. `length`, which must fit the context,
 * goes into the statistics of lengths. */
MUST_CHECK bool record_encoder_index(struct record_encoder *encoder, int subset, int64_t given, int64_t targets,
                                     int64_t length, snug_error *error);
