/* Decides the train/validation split from the hash log, and finds the validation text that also occurs in training. */
#include "data/store/split.h"

#include "base/random.h"
#include "data/store/holdout.h"
#include "data/store/join.h"
#include "data/store/strata.h"

#include <math.h>

/* The help of --valid-share, in app/options/table.c, states these figures. */
static const double DEFAULT_SHARE = 0.05;
static const double MAX_WIDENED_SHARE = 0.25;
enum { MAX_DEFAULT_BYTES = 400 * 1000, MAX_DEFAULT_SOURCE_BYTES = 100 * 1000 };

enum {
    /* A document stays whole (goes to one subset) if about this many of its size would fit in the validation set. */
    DOCUMENTS_PER_SHARE = 4,
    MAX_SHORTFALL = 8,        /* documents are cut up if whole ones hold out this many times too little */
    MAX_DOUBLINGS = 3,        /* how often the default share is doubled while it holds out nothing */
    MIN_VOTES = 20,           /* a prompt's margin in the majority vote must exceed this to be a fixed instruction */
    MIN_BOILERPLATE_USES = 8, /* a line that occurs this often is boilerplate, and no sign of a near-duplicate */
    MIN_SHARED_LINES = 3,     /* a near-duplicate has at least this many long lines that are trained on */
};

static double share_after(const struct split_survey *survey, int halvings) {
    return (survey->share < 0 ? DEFAULT_SHARE : survey->share) / (double)(INT64_C(1) << halvings);
}

void split_survey_add(struct split_survey *survey, double random_number, int64_t bytes) {
    survey->bytes += bytes;
    for (int i = 0; i < MAX_HALVINGS && random_number < share_after(survey, i); i++) {
        survey->held_out[i] += bytes;
    }
}

double split_survey_share(const struct split_survey *survey) {
    int64_t limit = survey->has_pairs ? MAX_DEFAULT_SOURCE_BYTES : MAX_DEFAULT_BYTES;
    int halvings = 0;
    while (survey->share < 0 && halvings + 1 < MAX_HALVINGS && survey->held_out[halvings] > limit) {
        halvings++;
    }
    /* If the data has only a few distinct blocks, chance can hold out most of it. Then nothing is held out. */
    double share = share_after(survey, halvings);
    return (double)survey->held_out[halvings] > (1 + share) / 2 * (double)survey->bytes ? 0 : share;
}

/* An iterator over the blocks of the hash log. */
struct walk {
    struct hash_log *hash_log;
    uint64_t key; /* the seed of the blocks' random numbers */
    const struct split *split;
    const struct split_part *part; /* of the current block; the last one for the validation files */
    int64_t number;                /* the index of the current block */
    struct block_entry block;
    struct group_entry group;
    int lines_left;      /* the line entries of the current block that are still unread */
    bool has_one_prompt; /* nearly all examples have the same prompt, so only their completions tell them apart */
    struct strata strata;
    int32_t stratum; /* of the current block */
    uint64_t whole;  /* if has_one_prompt, the hash of the whole current example */
};

static void walk_rewind(struct walk *walk) {
    spool_rewind(&walk->hash_log->blocks);
    spool_rewind(&walk->hash_log->groups);
    spool_rewind(&walk->hash_log->example_hashes);
    spool_rewind(&walk->hash_log->strata);
    walk->number = -1;
    walk->part = walk->split->parts;
    walk->lines_left = 0;
}

static inline bool next_line(struct walk *walk, struct line_entry *line) {
    if (walk->lines_left == 0) {
        return false;
    }
    walk->lines_left--;
    return spool_get(&walk->hash_log->blocks, line, sizeof *line);
}

static inline bool next_block(struct walk *walk) {
    for (struct line_entry skipped; next_line(walk, &skipped);) {
    }
    bool found =
        spool_get(&walk->hash_log->blocks, &walk->block, sizeof walk->block) &&
        (!walk->block.opens_group || spool_get(&walk->hash_log->groups, &walk->group, sizeof walk->group)) &&
        (walk->strata.count == 0 || spool_get(&walk->hash_log->strata, &walk->stratum, sizeof walk->stratum)) &&
        (!walk->has_one_prompt || spool_get(&walk->hash_log->example_hashes, &walk->whole, sizeof walk->whole));
    walk->number++;
    while (walk->number >= walk->part->end && walk->part + 1 < walk->split->parts + walk->split->part_count) {
        walk->part++;
    }
    walk->lines_left = found ? walk->block.line_count : 0;
    return found;
}

/* Whether more than half of the training examples have the prompt or first question `hash`. It is then a fixed
 * instruction, and keeping those examples together would leave too little for the other subset. */
static bool is_instruction(const struct hash_log *hash_log, const struct vote *vote, uint64_t hash) {
    return vote_margin(vote, hash) > max64(MIN_VOTES, hash_log->training_blocks / 2);
}

static inline bool stays_whole(const struct walk *walk) {
    return walk->block.is_in_group && walk->group.bytes <= walk->part->whole_bytes &&
           !is_instruction(walk->hash_log, &walk->hash_log->questions, walk->group.hash);
}

/* The hash from which the current block's subset is drawn. */
static inline uint64_t deciding_hash(const struct walk *walk) {
    if (walk->has_one_prompt && walk->block.hash == walk->hash_log->prompts.candidate) {
        return walk->whole;
    }
    return stays_whole(walk) ? walk->group.hash : walk->block.hash;
}

static inline double random_number_of(const struct walk *walk) {
    return random_uniform(random_at(walk->key, deciding_hash(walk)));
}

/* Tries the share `asked` on the blocks of one corpus. Returns the share to use, and sets the bytes that it holds out.
 */
static double survey_blocks(struct walk *walk, const struct split_part *part, double asked, int64_t *held_out) {
    struct split_survey survey = {.share = asked, .has_pairs = walk->split->has_pairs};
    for (walk_rewind(walk); next_block(walk) && walk->number < part->end;) {
        if (walk->part == part) {
            split_survey_add(&survey, random_number_of(walk), walk->block.bytes);
        }
    }
    double share = split_survey_share(&survey);
    *held_out = 0;
    for (int i = 0; i < MAX_HALVINGS; i++) {
        *held_out = share_after(&survey, i) == share ? survey.held_out[i] : *held_out;
    }
    return share;
}

/* Returns the share to hold out, and sets the size up to which documents stay whole. That size is a power of two, so
 * that it seldom changes as a corpus grows. */
static double choose_share(struct split_part *part, struct walk *walk) {
    double bytes = (double)part->bytes;
    int64_t wanted =
        part->share < 0 ? min64((int64_t)(DEFAULT_SHARE * bytes), MAX_DEFAULT_BYTES) : (int64_t)(part->share * bytes);
    int64_t held_out = 0;
    part->whole_bytes = power_of_two_above(wanted / DOCUMENTS_PER_SHARE);
    double share = survey_blocks(walk, part, part->share, &held_out);
    if (held_out <= wanted / MAX_SHORTFALL && !walk->hash_log->has_examples) {
        part->whole_bytes = 0;
        share = survey_blocks(walk, part, part->share, &held_out);
    }
    /* A small corpus overfits soonest, and by chance none of its few blocks may be held out. Then a larger share is
     * tried. */
    for (int doublings = 1; part->share < 0 && share > 0 && held_out == 0 && doublings <= MAX_DOUBLINGS; doublings++) {
        double tried = survey_blocks(walk, part, DEFAULT_SHARE * (1 << doublings), &held_out);
        share = held_out > 0 && (double)held_out <= MAX_WIDENED_SHARE * bytes ? tried : share;
    }
    return share;
}

static void stratify(struct walk *walk) {
    for (walk_rewind(walk); next_block(walk) && walk->number < walk->hash_log->training_blocks;) {
        strata_count(&walk->strata, walk->stratum, walk->part->share);
    }
    strata_set_goals(&walk->strata, random_mix(walk->key));
    for (walk_rewind(walk); next_block(walk) && walk->number < walk->hash_log->training_blocks;) {
        strata_offer(&walk->strata, walk->stratum,
                     walk->part->share > 0 ? random_number_of(walk) / walk->part->share : INFINITY);
    }
    strata_solve(&walk->strata);
}

/* The comparison of validation data with training data. A "query" is a hash to look up among the training hashes: there
 * is one for each validation block, and then one for each of its long lines. A "unit" is a document that stays whole,
 * or else a single block. */
struct comparison {
    struct spool trained;         /* the hashes of the training blocks and lines */
    struct spool queries;         /* the hash of each query */
    struct spool places;          /* a struct place for each query */
    struct spool answers;         /* a bool for each query: its hash is also trained on */
    struct spool near_duplicates; /* a bool for each unit: it is a near-duplicate of training text */
    struct frequent lines;        /* the long lines that recur, such as boilerplate */
};

/* Where a query's text lies. */
struct place {
    struct holdout_entry range;
    /* The query is a line and not a block; both flags are 32 bits wide so that no padding is written. */
    int32_t is_line;
    int32_t opens_unit;
};

static inline void add_hash(struct comparison *comparison, bool is_validation, uint64_t hash, struct place place) {
    spool_put(is_validation ? &comparison->queries : &comparison->trained, &hash, sizeof hash);
    if (is_validation) {
        spool_put(&comparison->places, &place, sizeof place);
    }
}

/* Writes the hashes of both subsets to `comparison`, and joins them to get each query's answer. */
static void compare_subsets(struct walk *walk, struct comparison *comparison) {
    const struct hash_log *hash_log = walk->hash_log;
    /* A pair or chat is assigned by the same hash that it is compared by, so it can only be in both subsets if there
     * are validation files, or corpora or labels with different shares. */
    bool may_overlap = !hash_log->has_examples || hash_log->block_count > hash_log->training_blocks ||
                       walk->split->part_count > 1 || walk->strata.count > 0;
    for (walk_rewind(walk); next_block(walk);) {
        bool is_validation =
            walk->number >= hash_log->training_blocks ||
            random_number_of(walk) < walk->part->share * strata_threshold(&walk->strata, walk->stratum);
        if (is_validation || may_overlap) {
            struct place place = {.range = {.block = walk->number, .bytes = walk->block.bytes},
                                  .opens_unit = is_validation && (walk->block.opens_group || !stays_whole(walk))};
            add_hash(comparison, is_validation, hash_log->has_examples ? deciding_hash(walk) : walk->block.hash, place);
        }
        for (struct line_entry line; next_line(walk, &line);) {
            struct place place = {.range = {.block = walk->number, .start = line.start, .bytes = line.bytes},
                                  .is_line = true};
            frequent_add(&comparison->lines, line.hash);
            add_hash(comparison, is_validation, line.hash, place);
        }
    }
    join_hashes(&comparison->queries, &comparison->trained, JOIN_CAPACITY, &comparison->answers);
}

static void rewind_answers(struct comparison *comparison) {
    spool_rewind(&comparison->queries);
    spool_rewind(&comparison->places);
    spool_rewind(&comparison->answers);
}

/* A query with its result. */
struct answer {
    struct place place;
    uint64_t hash;
    bool is_trained;
};

static inline bool next_answer(struct comparison *comparison, struct answer *answer) {
    return spool_get(&comparison->places, &answer->place, sizeof answer->place) &&
           spool_get(&comparison->queries, &answer->hash, sizeof answer->hash) &&
           spool_get(&comparison->answers, &answer->is_trained, sizeof answer->is_trained);
}

/* A unit is a near-duplicate of a training text if most of its long lines, boilerplate aside, are trained on. Such a
 * unit probably shares its short lines too, which are not compared. */
static void find_near_duplicates(struct comparison *comparison) {
    struct answer answer;
    rewind_answers(comparison);
    for (bool has_more = next_answer(comparison, &answer); has_more;) {
        int64_t shared_lines = 0;
        int64_t margin = 0; /* the bytes of the unit's shared lines, minus those of its other long lines */
        while ((has_more = next_answer(comparison, &answer)) && !answer.place.opens_unit) {
            if (answer.place.is_line) {
                bool is_shared =
                    answer.is_trained && frequent_count(&comparison->lines, answer.hash) < MIN_BOILERPLATE_USES;
                shared_lines += is_shared;
                margin += is_shared ? answer.place.range.bytes : -answer.place.range.bytes;
            }
        }
        spool_put(&comparison->near_duplicates, &(bool){shared_lines >= MIN_SHARED_LINES && margin > 0}, sizeof(bool));
    }
    spool_rewind(&comparison->near_duplicates);
}

/* Lists the held-out blocks, each followed by its ranges that are also trained on. Validation files are scored whole,
 * so their overlap is only counted. */
static void list_holdout(const struct hash_log *hash_log, struct comparison *comparison, struct spool *holdout,
                         struct valid_overlap *overlap) {
    struct answer answer;
    bool is_near_duplicate = false;
    bool block_overlaps = false; /* the current block overlaps as a whole, so its lines are not counted again */
    rewind_answers(comparison);
    while (next_answer(comparison, &answer) &&
           (!answer.place.opens_unit ||
            spool_get(&comparison->near_duplicates, &is_near_duplicate, sizeof is_near_duplicate))) {
        struct holdout_entry range = answer.place.range;
        int64_t amount = hash_log->has_examples ? 1 : range.bytes;
        bool is_from_valid_files = range.block >= hash_log->training_blocks;
        bool overlaps = answer.is_trained && !block_overlaps;
        if (!answer.place.is_line) {
            overlaps = block_overlaps = answer.is_trained || (is_near_duplicate && !is_from_valid_files);
            overlap->given += is_from_valid_files ? amount : 0;
            spool_put(holdout, &(struct holdout_entry){.block = range.block}, is_from_valid_files ? 0 : sizeof range);
        }
        if (overlaps && is_from_valid_files) {
            overlap->given_trained += amount;
        } else if (overlaps) {
            spool_put(holdout, &range, sizeof range);
            overlap->left_out += hash_log->has_examples ? 0 : amount;
        }
    }
}

bool split_decide(struct split *split, struct hash_log *hash_log, struct sealed_writer *folder, snug_error *error) {
    const struct spool empty = {.spools = hash_log->blocks.spools};
    struct walk walk = {.hash_log = hash_log,
                        .split = split,
                        .key = random_at(random_mix((uint64_t)split->seed), RANDOM_SPLIT),
                        .has_one_prompt = is_instruction(hash_log, &hash_log->prompts, hash_log->prompts.candidate)};
    struct comparison comparison = {
        .trained = empty, .queries = empty, .places = empty, .answers = empty, .near_duplicates = empty};
    struct spool holdout = empty;
    if (!strata_open(&walk.strata, hash_log->stratum_count, empty.spools, error)) {
        return false;
    }
    for (struct split_part *part = split->parts; part < split->parts + split->part_count; part++) {
        part->share = part->share == 0 ? 0 : choose_share(part, &walk);
    }
    if (walk.strata.count > 0) {
        stratify(&walk);
    }
    compare_subsets(&walk, &comparison);
    find_near_duplicates(&comparison);
    list_holdout(hash_log, &comparison, &holdout, &split->overlap);
    bool ok = spool_set_check(empty.spools, error) && block_list_save(&holdout, folder, SPLIT_NAME, error);
    spool_close(&comparison.trained);
    spool_close(&comparison.queries);
    spool_close(&comparison.places);
    spool_close(&comparison.answers);
    spool_close(&comparison.near_duplicates);
    spool_close(&holdout);
    strata_close(&walk.strata);
    return ok;
}
