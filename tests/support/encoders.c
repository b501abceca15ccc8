/* Writes a WordPiece tokenizer and the records that encoders.h describes. */
#include "support/encoders.h"

#include "base/format.h"

const char *const encoder_and_preference_tasks[] = {CLASSIFY, EMBED, MASKED_TEXT, DPO};

static const char *const words[] = {"one", "two", "three", "four", "five", "six", "seven", "eight"};

static void write_word_pieces(void) {
    static const char *const special[] = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
    struct buffer added = {0};
    struct buffer pieces = {0};
    int id = 0;
    for (; id < COUNT_OF(special); id++) {
        buffer_print(&added, "%s{\"id\": %d, \"content\": \"%s\", \"special\": true}", id ? "," : "", id, special[id]);
        buffer_print(&pieces, "%s\"%s\": %d", id ? "," : "", special[id], id);
    }
    for (int i = 0; i < COUNT_OF(words); i++) {
        buffer_print(&pieces, ",\"%s\": %d", words[i], id++);
    }
    for (int digit = 0; digit < 10; digit++, id += 2) {
        buffer_print(&pieces, ",\"%d\": %d, \"##%d\": %d", digit, id, digit, id + 1);
    }
    write_text("pieces.json",
               path_format("{\"added_tokens\": [%s], \"normalizer\": {\"type\": \"BertNormalizer\", \"clean_text\": "
                           "true, \"handle_chinese_chars\": true, \"lowercase\": true}, \"pre_tokenizer\": {\"type\": "
                           "\"BertPreTokenizer\"}, \"post_processor\": {\"type\": \"BertProcessing\", \"sep\": "
                           "[\"[SEP]\", 3], \"cls\": [\"[CLS]\", 2]}, \"decoder\": {\"type\": \"WordPiece\"}, "
                           "\"model\": {\"type\": \"WordPiece\", \"unk_token\": \"[UNK]\", \"vocab\": {%s}}}",
                           added.data, pieces.data)
                   .text);
    buffer_free(&added);
    buffer_free(&pieces);
}

void make_encoder(const char *name, const char *arch) {
    write_word_pieces();
    write_pairs("a", 1, 80, 2, 5);
    snug_ok("train --arch %s --layers 2 --width 32 --heads 2 --context 24 --vocab-size 40 --tokenizer pieces.json "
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
