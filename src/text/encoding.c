#include "text/encoding.h"

#include "base/numbers.h"
#include "base/span.h"
#include "text/utf8.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

enum { HEAD_BYTES = 4096, TAR_MAGIC_OFFSET = 257 };

static void consume(struct undecoded *input, int64_t length) {
    input->bytes += length;
    input->length -= length;
}

static bool select_encoding(struct decoder *decoder, const char *name, snug_error *error) {
    /* iconv takes UTF16LE and LATIN1, but not Python's utf-16-le and latin-1. */
    struct label squeezed = {{0}};
    for (size_t from = 0, to = 0; name[from] && to + 1 < sizeof squeezed.text; from++) {
        squeezed.text[to] = name[from];
        to += name[from] != '-' && name[from] != '_';
    }
    decoder->name = format_label("%s", name);
    if (strcasecmp(squeezed.text, "utf8") == 0 || strcasecmp(squeezed.text, "utf8sig") == 0) {
        decoder->name = format_label("UTF-8");
        return true;
    }
    const char *const spellings[] = {name, squeezed.text};
    for (int i = 0; i < COUNT_OF(spellings) && !decoder->converts; i++) {
        decoder->converter = iconv_open("UTF-8", spellings[i]);
        decoder->converts = decoder->converter != (iconv_t)-1;
    }
    return decoder->converts ||
           FAIL(error, SNUG_INVALID,
                " cannot be read as %.60s: this system knows no such encoding. iconv -l lists them.", name);
}

static const char *take_byte_order_mark(struct undecoded *head) {
    static const struct {
        const char *bytes;
        int length;
        const char *name;
    } marks[] = {{BYTE_ORDER_MARK, 3, "UTF-8"},
                 {"\xFF\xFE\0\0", 4, "UTF-32LE"},
                 {"\0\0\xFE\xFF", 4, "UTF-32BE"},
                 {"\xFF\xFE", 2, "UTF-16LE"},
                 {"\xFE\xFF", 2, "UTF-16BE"}};
    for (int i = 0; i < COUNT_OF(marks); i++) {
        if (head->length >= marks[i].length && memcmp(head->bytes, marks[i].bytes, (size_t)marks[i].length) == 0) {
            consume(head, marks[i].length);
            return marks[i].name;
        }
    }
    return NULL;
}

static bool guess_from_zeros(struct decoder *decoder, const struct undecoded *head, snug_error *error) {
    int64_t length = min64(head->length, HEAD_BYTES);
    int64_t zeros[2] = {0};
    int64_t controls = 0;
    for (int64_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)head->bytes[i];
        zeros[i % 2] += byte == 0;
        controls += byte < ' ' && (byte < '\t' || byte > '\r') && byte != '\033';
    }
    if (length > TAR_MAGIC_OFFSET + 5 && zeros[0] > 0 && memcmp(head->bytes + TAR_MAGIC_OFFSET, "ustar", 5) == 0) {
        return FAIL(error, SNUG_INVALID, " is a tar archive. Unpack it, and name the folder.");
    }
    for (int side = 0; side < 2; side++) {
        if (zeros[side] > 1 + length / 32 && zeros[!side] <= zeros[side] / 16) {
            return select_encoding(decoder, side ? "UTF-16LE" : "UTF-16BE", error);
        }
    }
    decoder->name = format_label("UTF-8");
    decoder->basis = ENCODING_ASCII_SO_FAR;
    return zeros[0] + zeros[1] == 0 || controls <= 3 + length / 32 ||
           FAIL(error, SNUG_INVALID, " has many zero and control bytes, so it is not text. If it is, give --encoding.");
}

bool decoder_open(struct decoder *decoder, const char *wanted, struct undecoded *head, snug_error *error) {
    *decoder = (struct decoder){0};
    const char *marked = take_byte_order_mark(head);
    return marked || strcasecmp(wanted, "auto") != 0 ? select_encoding(decoder, marked ? marked : wanted, error)
                                                     : guess_from_zeros(decoder, head, error);
}

/* Whether the bytes at the end may be a character that the next read finishes. */
static bool is_unfinished(const struct undecoded *input, int64_t at) {
    return !input->is_last && input->length - at < UTF8_LONGEST;
}

struct evidence {
    int64_t characters; /* valid UTF-8 beyond ASCII */
    int64_t strays;     /* bytes that are not */
    int64_t in_runs;    /* strays between two other high bytes: rare in Western text, usual in other scripts */
};

static struct evidence weigh(const struct undecoded *input) {
    const char *bytes = input->bytes;
    struct evidence evidence = {0};
    for (int64_t at = 0; (at += ascii_length(bytes + at, input->length - at)) < input->length;) {
        int32_t code = 0;
        int size = utf8_decode(bytes + at, input->length - at, &code);
        if (code < 0 && is_unfinished(input, at)) {
            break;
        }
        evidence.characters += code >= 0;
        evidence.strays += code < 0;
        evidence.in_runs += code < 0 && at > 0 && at + 1 < input->length && (bytes[at - 1] & bytes[at + 1] & 0x80);
        at += size;
    }
    return evidence;
}

/* Windows-1252 forms valid UTF-8 only by rare chance, so a few valid characters mean damaged UTF-8. */
static bool review_guess(struct decoder *decoder, const struct undecoded *input, snug_error *error) {
    struct evidence evidence = weigh(input);
    if (decoder->basis == ENCODING_GUESSED_WINDOWS) {
        return evidence.characters <= evidence.strays + 3 ||
               FAIL(error, SNUG_INVALID,
                    " has UTF-8 after bytes that are not UTF-8. Convert the older part, or drop its lines with "
                    "--encoding utf-8 --bad-records skip.");
    }
    if (evidence.strays <= 10 * evidence.characters) {
        decoder->basis = evidence.characters > 0 ? ENCODING_KNOWN : decoder->basis;
        return true;
    }
    decoder->basis = ENCODING_GUESSED_WINDOWS;
    return (evidence.in_runs <= 1 + evidence.strays / 4 ||
            FAIL(error, SNUG_INVALID,
                 " is neither UTF-8 nor Western text. Name its encoding, such as --encoding windows-1251, shift_jis or "
                 "gb18030.")) &&
           select_encoding(decoder, "Windows-1252", error);
}

static int64_t copy_utf8(struct decoder *decoder, struct undecoded *input, char *text) {
    int64_t at = 0;
    memcpy(text, input->bytes, (size_t)input->length);
    while ((at += utf8_valid_length(text + at, input->length - at)) < input->length && !is_unfinished(input, at)) {
        text[at++] = DAMAGE_MARK;
        decoder->has_damage = true;
    }
    consume(input, at);
    return at;
}

static int64_t convert(struct decoder *decoder, struct undecoded *input, char *text) {
    const char *name = decoder->name.text;
    int64_t unit = strncasecmp(name, "utf", 3) != 0 ? 1 : strstr(name, "16") ? 2 : strstr(name, "32") ? 4 : 1;
    char *end = text;
    size_t room = (size_t)(input->length + input->is_last) * MOST_DECODED_PER_BYTE;
    while (input->length > 0) {
        size_t left = (size_t)input->length;
        size_t result = iconv(decoder->converter, &input->bytes, &left, &end, &room);
        input->length = (int64_t)left;
        if (result != (size_t)-1 || room == 0 || (errno == EINVAL && !input->is_last)) {
            break;
        }
        *end++ = DAMAGE_MARK;
        room--;
        decoder->has_damage = true;
        consume(input, min64(unit, input->length));
    }
    if (input->is_last) {
        iconv(decoder->converter, NULL, NULL, &end, &room); /* some hold a letter back, in case an accent follows */
    }
    return end - text;
}

bool decoder_run(struct decoder *decoder, struct undecoded *input, char *text, int64_t *length, snug_error *error) {
    if (decoder->basis != ENCODING_KNOWN && !review_guess(decoder, input, error)) {
        return false;
    }
    *length += decoder->converts ? convert(decoder, input, text) : copy_utf8(decoder, input, text);
    return true;
}

void decoder_close(struct decoder *decoder) {
    if (decoder->converts) {
        iconv_close(decoder->converter);
        decoder->converts = false;
    }
}
