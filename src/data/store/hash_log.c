/* Hashes texts, pairs and chats for the train/validation split. */
#include "data/store/hash_log.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/utf8.h"
#include "data/records/conversation.h"
#include "data/store/greetings.h"
#include "data/store/white_space.h"

/* What a message adds to a chat's size besides its text. */
enum { BYTES_PER_MESSAGE = 2 };

bool hash_log_open(struct hash_log *hash_log, struct spool_set *spools, bool has_examples, snug_error *error) {
    *hash_log = (struct hash_log){.blocks = {.spools = spools},
                                  .groups = {.spools = spools},
                                  .example_hashes = {.spools = spools},
                                  .strata = {.spools = spools},
                                  .has_examples = has_examples};
    return (hash_log->packed = memory_allocate(MAX_BLOCK_BYTES + PACKING_SLACK_BYTES, 1, error)) &&
           (hash_log->lines = memory_allocate(MAX_BLOCK_BYTES / LONG_LINE_BYTES, sizeof *hash_log->lines, error)) &&
           (hash_log->group_hash = checksum_create(error));
}

void hash_log_close(struct hash_log *hash_log) {
    spool_close(&hash_log->blocks);
    spool_close(&hash_log->groups);
    spool_close(&hash_log->example_hashes);
    spool_close(&hash_log->strata);
    checksum_free(hash_log->group_hash);
    memory_free(hash_log->packed);
    memory_free(hash_log->lines);
    buffer_free(&hash_log->message);
    *hash_log = (struct hash_log){0};
}

int64_t block_length(struct span text) {
    if (text.length <= MAX_BLOCK_BYTES || !memchr(text.text, '\n', MAX_BLOCK_BYTES)) {
        return text.length <= MAX_BLOCK_BYTES ? text.length : utf8_character_start(text.text, MAX_BLOCK_BYTES);
    }
    int64_t end = MAX_BLOCK_BYTES;
    while (text.text[end - 1] != '\n') {
        end--;
    }
    return end;
}

static uint64_t hash_of(struct span text) {
    return hash_bytes(text.text, text.length);
}

/* The first block of a text, without white space. An example that is longer than a block is too long to be trained on,
 * so hashing its start is enough. */
static struct span packed_start(struct hash_log *hash_log, struct span text) {
    return without_white_space(span_between(text, 0, block_length(text)), hash_log->packed);
}

static void put_example(struct hash_log *hash_log, const struct block_entry *block, uint64_t whole, bool is_training) {
    if (is_training) {
        vote_for(&hash_log->prompts, block->hash);
    }
    spool_put(&hash_log->blocks, block, sizeof *block);
    spool_put(&hash_log->example_hashes, &whole, sizeof whole);
}

/* Many classifiers read text in lower case, so labelled texts that differ only in case count as the same. */
static void add_pair(struct hash_log *hash_log, const struct document_piece *pair, bool is_training) {
    const struct span target = pair->fields[1].text ? pair->fields[1] : span_of("");
    const struct span source = packed_start(hash_log, pair->fields[0]);
    for (int64_t at = 0, size = 0; pair->label.text && at < source.length; at += size) {
        int32_t code = 0;
        char lower[UTF8_MAX_BYTES];
        size = utf8_decode(source.text + at, source.length - at, &code);
        if (code >= 'A' && utf8proc_encode_char(utf8proc_tolower(code), (uint8_t *)lower) == size) {
            memcpy(hash_log->packed + at, lower, (size_t)size);
        }
    }
    struct block_entry block = {.hash = hash_of(source), .bytes = (int32_t)pair->fields[0].length};
    put_example(hash_log, &block, random_at(block.hash, hash_of(packed_start(hash_log, target))), is_training);
}

/* Logs a chat, and returns its size without the syntax of its JSON. Its group's hash is that of its first question, or
 * of its last greeting if it has no question. Its block's hash covers all messages but the answers, up to and including
 * the second question, which tells chats apart when nearly all have the same first question. Only the messages' texts
 * are hashed, so that copies of a chat stay together even if their tools, marks or call ids differ. */
static int64_t add_chat(struct hash_log *hash_log, struct span chat, bool is_training) {
    struct block_entry block = {.opens_group = true, .is_in_group = true};
    struct group_entry group = {0};
    struct chat_message message;
    uint64_t whole = 0;
    int64_t bytes = 0;
    for (int questions = 0; conversation_take(&chat, &message, &hash_log->message);) {
        struct span text = packed_start(hash_log, message.text);
        uint64_t hash = hash_of(text);
        whole = random_at(whole, hash);
        bytes += BYTES_PER_MESSAGE + message.text.length + message.others.length;
        if (message.role == CHAT_ROLE_ASSISTANT || questions == 2) {
            continue;
        }
        if (message.role == CHAT_ROLE_USER) {
            struct span question = after_greeting(text);
            group.hash = questions == 0 ? hash_of(question.length > 0 ? question : text) : group.hash;
            questions += !is_lone_word(question);
        }
        block.hash = random_at(block.hash, hash);
    }
    block.bytes = (int32_t)min64(bytes + chat.length, INT32_MAX);
    if (hash_log->message.failed) {
        FAIL_NO_MEMORY(&hash_log->blocks.spools->error);
    }
    if (is_training) {
        vote_for(&hash_log->questions, group.hash);
    }
    put_example(hash_log, &block, whole, is_training);
    spool_put(&hash_log->groups, &group, sizeof group);
    return block.bytes;
}

/* Hashes the lines of at least LONG_LINE_BYTES into `hash_log->lines`, unless one line is the whole block. Returns the
 * block without white space. */
static struct span hash_lines(struct hash_log *hash_log, struct span text, int16_t *count) {
    int64_t length = 0;
    for (int64_t start = 0, end = 0; start < text.length; start = end) {
        const char *line_end = memchr(text.text + start, '\n', (size_t)(text.length - start));
        struct span line = span_between(text, start, line_end ? line_end - text.text : text.length);
        struct span packed = without_white_space(line, hash_log->packed + length);
        end = start + line.length + (line_end != NULL);
        length += packed.length;
        if (line.length >= LONG_LINE_BYTES && packed.length > 0 && end - start < text.length) {
            hash_log->lines[(*count)++] =
                (struct line_entry){.hash = hash_of(packed), .start = (int32_t)start, .bytes = (int32_t)(end - start)};
        }
    }
    return (struct span){hash_log->packed, length};
}

static void add_text(struct hash_log *hash_log, struct span text, bool ends_document, bool is_record) {
    struct block_entry block = {.bytes = (int32_t)text.length,
                                .opens_group = !hash_log->is_in_group && !ends_document,
                                .is_in_group = hash_log->is_in_group || !ends_document};
    struct span packed = hash_lines(hash_log, text, &block.line_count);
    block.hash = hash_of(packed);
    spool_put(&hash_log->blocks, &block, sizeof block);
    spool_put(&hash_log->blocks, hash_log->lines, block.line_count * (int64_t)sizeof *hash_log->lines);
    if (block.is_in_group) {
        checksum_add(hash_log->group_hash, packed.text, packed.length);
        hash_log->group_bytes += is_record ? 0 : packed.length;
    }
    if (block.is_in_group && ends_document) {
        struct group_entry group = {.hash = checksum_take(hash_log->group_hash), .bytes = hash_log->group_bytes};
        spool_put(&hash_log->groups, &group, sizeof group);
        hash_log->group_bytes = 0;
    }
    hash_log->is_in_group = !ends_document;
}

void hash_log_add(struct hash_log *hash_log, const struct document_piece *block, bool is_record, bool is_training) {
    struct span text = block->fields[0];
    int64_t bytes = text.length;
    if (block->is_conversation) {
        bytes = add_chat(hash_log, text, is_training);
    } else if (hash_log->has_examples) {
        add_pair(hash_log, block, is_training);
    } else {
        add_text(hash_log, text, block->ends_document, is_record);
    }
    hash_log->block_count++;
    hash_log->training_blocks += is_training;
    hash_log->training_bytes += is_training ? bytes : 0;
}
