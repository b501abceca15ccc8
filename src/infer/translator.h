/* Translates lines of text by beam search, a batch at a time, and hands the translations on in order.
 *
 * An empty line gives an empty translation. A line is cut into runs of sentences if it does not fit the context, or if
 * it has more sentences or tokens than the sources of training had. A sentence that does not fit the context is halved.
 * Each part gets the line's prefix, and the parts' translations are joined with spaces. A translation has no line end.
 */
#pragma once

#include "infer/masking.h"
#include "infer/prompt.h"
#include "infer/search.h"

/* A translation of a line, or of a part of it. */
struct translated_part {
    struct span text;
    double score; /* see struct hypothesis; 0 for a part that was not searched */
    bool is_searched;
    int rank; /* among the n best, from 0. A part's translations come in this order */
    bool ends_line;
};

typedef bool translation_handler(void *context, const struct translated_part *part, snug_error *error);

enum { MAX_WAITING_PARTS = 1024 };

struct line_part {
    bool has_source; /* false for a part that is not searched as it is: a blank one, or one of placeholders alone */
    bool has_masked; /* it is searched with its placeholders masked (masking.h), after that */
    char withheld;   /* see prompt_encoder */
    bool ends_line;
    int64_t kept_bytes; /* the length of its text in `kept`, if it has placeholders */
};

/* A zeroed translator is closed. */
struct translator {
    struct prompt_encoder prompt;
    struct search search;
    const snug_observer *observer;
    int added_affixes; /* a mask of the affixes (data/template/affixes.h) that every line gets */
    int line_affixes;  /* added_affixes, and those that the current line came with */
    int64_t context;   /* the longest source, in tokens */
    translation_handler *handle;
    void *handler_context;
    struct line_part parts[MAX_WAITING_PARTS]; /* the parts of lines that wait for the batch to fill */
    int64_t part_count;
    struct buffer bytes;   /* the decoded bytes of one translation, before they are checked as UTF-8 */
    struct buffer decoded; /* that translation as UTF-8 */
    struct buffer text;    /* what is handed on */
    bool keeps_placeholders;
    struct masking masking;
    struct buffer kept;         /* the texts of the waiting parts that have placeholders */
    struct token_list unmasked; /* the ids of a part, while those of its masked form are made */
    bool inside_line;           /* the last piece of input did not end its line */
    bool has_text;              /* some of the current output line has been handed on */
    int64_t reordered_parts;    /* see `was_reordered` of struct masking */
    int64_t long_lines;         /* lines that were longer than the context */
    int64_t split_lines;        /* lines that fit the context, but were cut to resemble the sources of training */
};

/* `view` and `spec` must outlast the translator. Call translator_close whether or not this succeeds. */
MUST_CHECK bool translator_open(struct translator *translator, const struct model_view *view,
                                const struct search_spec *spec, translation_handler *handle, void *handler_context,
                                const snug_observer *observer, snug_error *error);
/* Makes the translator add the fixed text that surrounded each source in training, such as --prefix, to each line that
 * lacks it. */
MUST_CHECK bool translator_add_affixes(struct translator *translator, snug_error *error);
/* Adds a line, or the next piece of a very long one. It is translated when its batch is full. */
MUST_CHECK bool translator_add(struct translator *translator, struct span text, bool ends_line, snug_error *error);
/* Translates every line that is still waiting for its batch to fill. */
MUST_CHECK bool translator_flush(struct translator *translator, snug_error *error);
void translator_close(struct translator *translator);

/* The host memory of a translator and its tokenizers. The plan itself counts the memory of the beam search. */
int64_t translator_host_bytes(const struct model_config *config);
