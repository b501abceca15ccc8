/* The two passes that build a token store. Both cut the data into the same numbered blocks (records, or parts of long
 * texts), and the validation split is a list of those numbers. */
#include "data/store/prepare.h"

#include "base/language_code.h"
#include "base/memory.h"
#include "base/observer.h"
#include "data/store/flagged.h"
#include "data/store/join.h"
#include "data/store/label_fields.h"
#include "data/store/label_summary.h"
#include "data/tokenizer/trainer.h"
#include "os/system.h"

struct building;
typedef bool block_handler(struct building *building, const struct document_piece *block, snug_error *error);

struct building {
    const struct preparation *preparation;
    struct draft draft;
    const struct corpus *corpus; /* the one that is being read */
    enum subset subset;          /* the subset whose files are being read */
    block_handler *handle;       /* what the current pass does with a block */
    int64_t block;               /* the number of the current block among those of the training files */
    bool is_record;              /* the current document came in one piece */
    bool is_in_document;
    bool validates;
    struct spool_set spools;
    struct hash_log hash_log;
    struct holdout holdout;
    struct labels labels;
    struct cleaner cleaner;
    struct holdout flagged;
    json_t *cleaning; /* the tally of the flagged pairs */
    struct vocab_builder vocab;
    struct tokenizers tokenizers;
    struct chat_layout layout;
    int64_t now; /* the local time that the chat template sees */
    struct record_encoder encoder;
};

int64_t store_building_bytes(const struct example_recipe *recipe) {
    const struct vocab_spec *vocab = recipe->vocab;
    _Static_assert(JOIN_BYTES <= ENCODING_BYTES_PER_THREAD, "the split is decided in the room that encoding has later");
    /* A vocabulary that snug learns has fewer merges and a smaller file than a published one, so its memory is
     * estimated as for half as many tokens. */
    bool learns = vocab->word_capacity > 0;
    int64_t tokens = vocab_total_size(vocab) / (learns ? 2 : 1);
    int64_t encoding = tokenizer_kept_bytes(tokens) + example_recipe_thread_bytes(recipe);
    int64_t training = learns ? trainer_memory_bytes(vocab_total_size(vocab), vocab->word_capacity) : 0;
    return (recipe->format->is_indexed ? 2 : 1) * (int64_t)READER_BYTES +
           (recipe->format->has_labels ? LABEL_TABLE_BYTES : 0) +
           max64(max64(encoding, training), tokenizer_loading_bytes(tokens));
}

static bool add_block(struct building *building, const struct document_piece *block, snug_error *error) {
    bool ok = building->handle(building, block, error);
    building->block += building->subset == SUBSET_TRAIN;
    return ok;
}

/* A pair or a chat is one block, whatever its length. Long text is cut into several. */
static bool add_piece(void *context, const struct document_piece *piece, snug_error *error) {
    struct building *building = context;
    building->is_record = piece->ends_document && !building->is_in_document;
    building->is_in_document = !piece->ends_document;
    if (piece->fields[0].length <= MAX_BLOCK_BYTES || building->preparation->examples.format->is_indexed) {
        return add_block(building, piece, error);
    }
    bool ok = true;
    for (struct span rest = piece->fields[0]; ok && rest.length > 0;) {
        int64_t length = block_length(rest);
        const struct document_piece block = {.fields = {span_between(rest, 0, length)},
                                             .ends_document = piece->ends_document && length == rest.length};
        ok = add_block(building, &block, error);
        rest = span_between(rest, length, rest.length);
    }
    return ok;
}

/* Passes the blocks of one subset of a corpus to `building->handle`. */
static bool read_files(struct building *building, const struct corpus *corpus, enum subset subset, const char *activity,
                       bool is_repeat, snug_error *error) {
    struct read_settings reading = corpus->reading;
    struct read_counts *tally = &building->encoder.tally;
    const struct inputs *inputs = &corpus->inputs[subset];
    const int64_t before = tally->documents;
    reading.activity = activity;
    reading.explains = !is_repeat;
    reading.is_repeat = is_repeat;
    /* Blank validation pairs stay, so that predictions match the files line for line. */
    reading.keeps_blank = subset == SUBSET_VALID && !building->preparation->examples.format->is_marked &&
                          !building->preparation->examples.format->bundle_kind;
    building->corpus = corpus;
    building->subset = subset;
    return read_documents(inputs, &reading, add_piece, building, tally, error) &&
           (inputs->count == 0 || tally->documents > before || refuse_no_text(inputs, tally, error));
}

static bool validates(const struct preparation *preparation) {
    bool found = false;
    for (int i = 0; i < preparation->corpus_count; i++) {
        found |= preparation->corpora[i].valid_share != 0 || preparation->corpora[i].inputs[SUBSET_VALID].count > 0;
    }
    return found;
}

static bool survey_block(struct building *building, const struct document_piece *block, snug_error *error) {
    const struct preparation *preparation = building->preparation;
    bool is_training = building->subset == SUBSET_TRAIN;
    int32_t stratum = -1;
    if (is_training && block->label.text && !labels_survey(&building->labels, block->label, &stratum, error)) {
        return false;
    }
    if (building->validates) {
        hash_log_add(&building->hash_log, block, building->is_record, is_training);
    }
    if (building->validates && block->label.text) {
        hash_log_add_stratum(&building->hash_log, stratum);
    }
    return spool_set_check(&building->spools, error) &&
           (!is_training || !preparation->examples.format->has_sources ||
            cleaner_add(&building->cleaner, block, error)) &&
           (!is_training || vocab_builder_offer(&building->vocab, block, building->block, error));
}

/* The first pass. The hash log needs all training blocks before those of the validation files. */
static bool survey(struct building *building, struct split *split, snug_error *error) {
    const struct preparation *preparation = building->preparation;
    struct cleaner *cleaner = &building->cleaner;
    bool ok = true;
    building->handle = survey_block;
    building->validates = validates(preparation);
    cleaner_open(cleaner, &building->spools);
    for (int i = 0; ok && i < preparation->corpus_count; i++) {
        const struct corpus *corpus = &preparation->corpora[i];
        int64_t bytes = building->hash_log.training_bytes;
        ok = cleaner_begin_corpus(cleaner, &corpus->reading, building->block, error) &&
             read_files(building, corpus, SUBSET_TRAIN, "Reading", false, error);
        cleaner_end_corpus(cleaner, preparation->dropped_flaws);
        split->parts[split->part_count++] =
            (struct split_part){building->block, building->hash_log.training_bytes - bytes, corpus->valid_share};
    }
    for (int i = 0; ok && i < preparation->corpus_count; i++) {
        ok = read_files(building, &preparation->corpora[i], SUBSET_VALID, "Reading", false, error);
    }
    return ok && spool_set_check(&building->spools, error);
}

/* A draft does not keep its labels, so a resumed one reads them again. */
static bool conclude_labels(struct building *building, bool resumes, snug_error *error) {
    const struct preparation *preparation = building->preparation;
    const struct corpus *first = preparation->corpora;
    if (!preparation->examples.format->has_labels) {
        return true;
    }
    for (const struct corpus *corpus = first; resumes && corpus < first + preparation->corpus_count; corpus++) {
        if (!labels_read(&building->labels, &corpus->inputs[SUBSET_TRAIN], corpus->reading, error)) {
            return false;
        }
    }
    if (!labels_conclude(&building->labels, first->reading.label_field, error)) {
        return error->status == SNUG_INVALID &&
               labels_suggest_fields(&first->inputs[SUBSET_TRAIN], first->reading, error);
    }
    building->hash_log.stratum_count = building->validates ? (int32_t)building->labels.table.count : 0;
    return true;
}

/* Saves the list of flawed pairs, less those that are only validated on. */
static bool save_flagged(struct building *building, snug_error *error) {
    struct spool *flagged = &building->cleaner.flagged;
    struct spool trained = {.spools = &building->spools};
    struct holdout holdout = {0};
    bool ok = holdout_open(&holdout, building->draft.folder.unfinished.text, SPLIT_NAME, error);
    spool_rewind(flagged);
    for (struct holdout_entry entry; ok && spool_get(flagged, &entry, sizeof entry);) {
        if (!holdout_has(&holdout, entry.block) ||
            holdout_take_range(&holdout, entry.block, &(struct holdout_entry){0})) {
            spool_put(&trained, &entry, sizeof entry);
        }
    }
    spool_rewind(&trained);
    ok = ok && spool_set_check(&holdout.spools, error) && spool_set_check(&building->spools, error) &&
         (trained.bytes == 0 || block_list_save(&trained, &building->draft.folder, FLAGGED_NAME, error));
    spool_close(&trained);
    holdout_close(&holdout);
    return ok;
}

/* A corpus's own languages choose the sides of its TMX files. A model's language tokens are the same for all corpora.
 */
static bool check_languages(const struct building *building, snug_error *error) {
    const struct preparation *preparation = building->preparation;
    for (const struct corpus *corpus = preparation->corpora; corpus < preparation->corpora + preparation->corpus_count;
         corpus++) {
        for (enum language side = 0; side < LANGUAGES; side++) {
            const char *own = corpus->reading.languages[side];
            const char *models = building->tokenizers.codes[side].text;
            if (own && *models && !language_codes_match(language_token_code(span_of(own)).text, models)) {
                return FAIL(error, SNUG_INVALID,
                            "the corpus %s has %s where the run has %s. A run trains a model with language tokens for "
                            "one direction.",
                            corpus->name.text, own, models);
            }
        }
    }
    return true;
}

/* Does nothing the second time. */
static bool load_tokenizers(struct building *building, snug_error *error) {
    struct path made = path_join(building->draft.folder.unfinished.text, TOKENIZER_NAME);
    return building->tokenizers.target.token_count > 0 ||
           (example_recipe_load(&building->preparation->examples, made.text, building->now, &building->tokenizers,
                                &building->layout, error) &&
            check_languages(building, error));
}

static bool begin(struct building *building, snug_error *error) {
    const struct preparation *preparation = building->preparation;
    const struct vocab_spec *vocab = preparation->examples.vocab;
    struct draft *draft = &building->draft;
    struct split split = {.seed = preparation->seed, .has_pairs = preparation->examples.format->has_sources};
    building->spools = (struct spool_set){.folder = draft->folder.unfinished.text, .observer = preparation->observer};
    /* A tokenizer that cannot be used is refused before the data is read. */
    bool ok = (!vocab->tokenizer.text[0] || load_tokenizers(building, error)) &&
              vocab_builder_begin(&building->vocab, vocab, &draft->folder, preparation->seed, error) &&
              hash_log_open(&building->hash_log, &building->spools, preparation->examples.format->is_indexed, error) &&
              survey(building, &split, error) && conclude_labels(building, false, error) &&
              split_decide(&split, &building->hash_log, &draft->folder, error) && save_flagged(building, error);
    cleaner_close(&building->cleaner);
    hash_log_close(&building->hash_log);
    memory_trim();
    draft->valid_share = split.parts[0].share;
    draft->progress.counts.overlap = split.overlap;
    ok = ok && vocab_builder_finish(&building->vocab, preparation->observer, error);
    vocab_builder_close(&building->vocab);
    memory_trim();
    return ok && draft_save(draft, error);
}

/* Encodes a held-out block of text, without the ranges that also occur in the training text. */
static bool encode_held_out_text(struct building *building, const struct document_piece *block, snug_error *error) {
    const struct example_format *format = building->preparation->examples.format;
    struct span text = block->fields[0];
    int64_t at = 0;
    for (struct holdout_entry range; holdout_take_range(&building->holdout, building->block, &range);) {
        /* If a file has changed since the first pass, the range may lie outside the text. store_build reports the
         * change at its end. */
        int64_t end = min64(range.start, text.length);
        if (!format->encode(&building->encoder, SUBSET_VALID, &(struct document_piece){{span_between(text, at, end)}},
                            error)) {
            return false;
        }
        at = min64(end + range.bytes, text.length);
    }
    const struct document_piece rest = {.fields = {span_between(text, at, text.length)},
                                        .ends_document = block->ends_document};
    return format->encode(&building->encoder, SUBSET_VALID, &rest, error);
}

/* A held-out example that another corpus trains on is trained on too. A pair that cleaning has flagged stays if it is
 * held out, so that cleaning does not change what is validated on. */
static bool encode_block(struct building *building, const struct document_piece *block, snug_error *error) {
    const struct example_format *format = building->preparation->examples.format;
    bool is_training = building->subset == SUBSET_TRAIN;
    bool is_held_out = is_training && holdout_has(&building->holdout, building->block);
    if (is_held_out && !format->is_indexed) {
        return encode_held_out_text(building, block, error);
    }
    is_training &= !is_held_out || holdout_take_range(&building->holdout, building->block, &(struct holdout_entry){0});
    if (is_training && holdout_has(&building->flagged, building->block)) {
        enum flaw flaw = (enum flaw)building->flagged.next.start;
        bool is_dropped = building->preparation->dropped_flaws >> flaw & 1;
        building->encoder.tally.documents -= is_dropped;
        building->encoder.tally.dropped[DROP_CLEANED] += is_dropped;
        return flagged_count(building->cleaning, flaw, is_dropped, block, error) &&
               (is_dropped || format->encode(&building->encoder, SUBSET_TRAIN, block, error));
    }
    return format->encode(&building->encoder, is_training ? SUBSET_TRAIN : SUBSET_VALID, block, error);
}

/* Stops if reading the split has failed, since a shard with data in the wrong subset must never be saved. */
static bool end_chunk(void *context, snug_error *error) {
    struct building *building = context;
    return spool_set_check(&building->holdout.spools, error) && spool_set_check(&building->flagged.spools, error) &&
           draft_end_chunk(&building->draft, error);
}

static bool write_ids(void *context, int stream, const int32_t *ids, int64_t count, snug_error *error) {
    return draft_append(&((struct building *)context)->draft, stream, ids, count, error);
}

static bool check_not_empty(const struct building *building, snug_error *error) {
    const struct counts *counts = &building->draft.progress.counts;
    if (counts->tokens[SUBSET_TRAIN] == 0 && building->preparation->examples.format->explain_too_long &&
        counts->dropped[DROP_TOO_LONG] + building->encoder.tally.dropped[DROP_TOO_LONG] > 0) {
        return FAIL(
            error, SNUG_INVALID, "%s",
            building->preparation->examples.format->explain_too_long(building->preparation->examples.context).text);
    }
    return counts->tokens[SUBSET_TRAIN] > 0 ||
           FAIL(error, SNUG_INVALID, "%s",
                counts->dropped[DROP_BROKEN] > 0    ? "every record is broken, so nothing is left to train on."
                : layout_is_chat(&building->layout) ? "the chat template writes no answer of any record."
                                                    : "the tokenizer has no tokens for any of the text.");
}

/* A resumed draft has the ends of the corpora that it had finished. */
static bool encode_corpus(struct building *building, int index, bool is_repeat, snug_error *error) {
    const struct corpus *corpus = &building->preparation->corpora[index];
    struct counts *counts = &building->draft.progress.counts;
    if (!read_files(building, corpus, SUBSET_TRAIN, "Tokenizing", is_repeat, error) ||
        !read_files(building, corpus, SUBSET_VALID, "Tokenizing", is_repeat, error) ||
        !record_encoder_flush(&building->encoder, error)) {
        return false;
    }
    if (index == counts->corpus_count) {
        counts_end_corpus(counts);
    }
    int64_t before = index > 0 ? counts->corpus_ends[index - 1].tokens[SUBSET_TRAIN] : 0;
    return building->preparation->corpus_count == 1 || corpus->weight == 0 ||
           counts->corpus_ends[index].tokens[SUBSET_TRAIN] > before ||
           FAIL(error, SNUG_INVALID, "no record of the corpus %s gives an example to train on. snug peek shows why.",
                corpus->name.text);
}

static bool encode_all(struct building *building, bool is_repeat, snug_error *error) {
    const struct preparation *preparation = building->preparation;
    const struct example_format *format = preparation->examples.format;
    struct draft *draft = &building->draft;
    if (!load_tokenizers(building, error)) {
        return false;
    }
    layout_warn(&building->layout, preparation->observer);
    draft->progress.counts.template_time = layout_reads_clock(&building->layout) ? building->now : 0;
    draft->tokenizers = &building->tokenizers;
    draft->is_marked = format->is_marked;
    draft->bundle_kind = format->bundle_kind;
    draft->eos_token = format->is_marked ? building->layout.eos_token : building->tokenizers.target.eos_token;
    const struct record_encoding setup = {.append = format->append,
                                          .make_bundle = format->make_bundle,
                                          .labels = &building->labels,
                                          .tokenizers = &building->tokenizers,
                                          .layout = &building->layout,
                                          .context = preparation->examples.context,
                                          .skips_broken = preparation->corpora->reading.skips_broken,
                                          .observer = preparation->observer,
                                          .threads = preparation->threads,
                                          .skipped_chunks = draft->progress.chunks,
                                          .counts = &draft->progress.counts,
                                          .write = write_ids,
                                          .destination = building,
                                          .end_chunk = end_chunk};
    const char *folder = draft->folder.unfinished.text;
    building->handle = encode_block;
    building->block = 0;
    bool ok = record_encoder_open(&building->encoder, &setup, error) &&
              holdout_open(&building->holdout, folder, SPLIT_NAME, error) &&
              (json_is_missing(draft->folder.files, FLAGGED_NAME) ||
               holdout_open(&building->flagged, folder, FLAGGED_NAME, error)) &&
              ((building->cleaning = json_object()) || FAIL_NO_MEMORY(error));
    for (int i = 0; ok && i < preparation->corpus_count; i++) {
        ok = encode_corpus(building, i, is_repeat, error);
    }
    return ok && check_not_empty(building, error);
}

static bool commit(struct building *building, snug_error *error) {
    const struct preparation *preparation = building->preparation;
    struct draft *draft = &building->draft;
    json_t *summary = summary_json(&draft->progress.counts, &building->encoder.tally,
                                   building->tokenizers.target.token_count, draft->valid_share);
    bool ok = (summary || FAIL_NO_MEMORY(error)) &&
              (json_object_size(building->cleaning) == 0 ||
               json_put(summary, "cleaning", json_incref(building->cleaning), error)) &&
              (preparation->corpus_count == 1 ||
               json_put(summary, "corpora", corpora_json(preparation->corpora, &draft->progress.counts), error)) &&
              (!draft->bundle_kind || summary_add_bundles(summary, &draft->progress.counts, error)) &&
              (!preparation->examples.format->has_labels ||
               json_put(summary, LABELS_KEY, label_summary_json(&building->labels), error)) &&
              draft_commit(draft, summary, error);
    json_decref(summary);
    return ok;
}

bool store_build(const char *path, const struct preparation *preparation, snug_error *error) {
    struct building building = {.preparation = preparation, .labels.type = preparation->label_type};
    struct draft *draft = &building.draft;
    bool ok = draft_open(draft, path, preparation->recipe, error);
    bool resumes = draft->is_saved;
    building.now = draft->progress.counts.template_time ? draft->progress.counts.template_time : local_seconds();
    if (ok && resumes) {
        report(preparation->observer, SNUG_EVENT_NOTE, "Resuming the preparation of %s after %s tokens.", path,
               format_count(draft->progress.counts.tokens[SUBSET_TRAIN] + draft->progress.counts.tokens[SUBSET_VALID])
                   .text);
    }
    ok = ok && (resumes ? conclude_labels(&building, true, error) : begin(&building, error)) &&
         encode_all(&building, !resumes, error);
    for (int i = 0; ok && i < preparation->corpus_count * SUBSET_COUNT; i++) {
        const struct corpus *corpus = &preparation->corpora[i / SUBSET_COUNT];
        ok = fingerprint_confirm(&corpus->fingerprints[i % SUBSET_COUNT], &corpus->inputs[i % SUBSET_COUNT], error);
        draft->is_saved &= ok;
    }
    holdout_close(&building.holdout);
    holdout_close(&building.flagged);
    ok = ok && commit(&building, error);
    json_decref(building.cleaning);
    labels_free(&building.labels);
    if (!ok && error->status == SNUG_STOPPED && draft->is_saved) {
        error_append(error, " The same command resumes the preparation.");
    }
    record_encoder_close(&building.encoder);
    draft_close(draft);
    chat_layout_close(&building.layout);
    tokenizers_free(&building.tokenizers);
    memory_trim();
    return ok;
}
