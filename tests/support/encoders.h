/* A tiny BERT, and made-up records for the tasks that score whole sequences: classify, embed and dpo. */
#pragma once

#include "support/pairs.h"

#define CLASSIFY "--model bert/model --data tickets.csv --label-field team "
#define EMBED "--model bert/model --data triples.jsonl "
#define MASKED_TEXT "--model bert/model --data a.tgt --context 16 "
#define DPO "--model gpt/model --data preferences.jsonl "

/* The options of each of those tasks. */
extern const char *const encoder_and_preference_tasks[4];

/* Trains the encoder `name`/model of an --arch for one update. Its WordPiece vocabulary has the English words of
 * pairs.h and the digits, each as a token. */
void make_encoder(const char *name, const char *arch);
/* Writes tickets.csv, whose texts all differ. The team is that of the first word: "low" for half of the records, and
 * "middle" or "high" for a quarter each. */
void write_tickets(int records);
/* Makes the models and the data that the options above name. */
void write_models_and_records(int records);
