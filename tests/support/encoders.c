/* Writes a WordPiece tokenizer and the records that encoders.h describes. */
#include "support/encoders.h"

#include "base/format.h"

const char *const encoder_and_preference_tasks[] = {CLASSIFY, EMBED, MASKED_TEXT, DPO};

static const char *const words[] = {"one", "two", "three", "four", "five", "six", "seven", "eight"};

static void write_word_pieces(void) {
    struct buffer text = {0};
    buffer_print(&text, "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n");
    for (int i = 0; i < COUNT_OF(words); i++) {
        buffer_print(&text, "%s\n", words[i]);
    }
    for (int digit = 0; digit < 10; digit++) {
        buffer_print(&text, "%d\n##%d\n", digit, digit);
    }
    write_text("vocab.txt", text.data);
    buffer_free(&text);
}

void make_encoder(const char *name, const char *arch) {
    write_word_pieces();
    write_pairs("a", 1, 80, 2, 5);
    snug_ok("train --arch %s --layers 2 --width 32 --heads 2 --context 24 --vocab-size 40 --tokenizer vocab.txt "
            "--data a.tgt "
            "--steps 1 --valid-share 0 --device cpu --out %s",
            arch, name);
}

static const char *any_word(uint64_t *key) {
    return words[draw(key, 0, COUNT_OF(words) - 1)];
}

void write_tickets(int records) {
    static const char *const teams[] = {"low", "low", "middle", "high"};
    struct buffer text = {0};
    uint64_t key = 1;
    buffer_print(&text, "id,text,team,office\n");
    for (int i = 0; i < records; i++) {
        buffer_print(&text, "t%d,%s %d %s,%s,Leeds\n", i, words[i % 4], i, words[draw(&key, 4, 7)], teams[i % 4]);
    }
    write_text("tickets.csv", text.data);
    buffer_free(&text);
}

void write_models_and_records(int records) {
    struct buffer triples = {0};
    struct buffer preferences = {0};
    uint64_t key = 2;
    make_encoder("bert", "bert-base");
    snug_ok("train " SMALL_MODEL " --data a.tgt --steps 1 --valid-share 0 --device cpu --out gpt");
    write_tickets(records);
    for (int i = 0; i < records; i++) {
        buffer_print(&triples, "{\"anchor\": \"%d one\", \"positive\": \"two %d\", \"negative\": \"%s\"}\n", i, i,
                     any_word(&key));
        buffer_print(&preferences, "{\"prompt\": \"%d %s\", \"chosen\": \" one%s\", \"rejected\": \" two\"}\n", i,
                     any_word(&key), i % 2 ? " one" : "");
    }
    write_text("triples.jsonl", triples.data);
    write_text("preferences.jsonl", preferences.data);
    buffer_free(&triples);
    buffer_free(&preferences);
}
