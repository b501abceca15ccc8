/* Classifies a file by its name, or else by its first bytes: its format, its kind, and whether it is named as a
 * copy. */
#pragma once

#include "data/readers/spans.h"
#include "os/file.h"

/* The choices of --data-format, in their order. */
enum data_format { FORMAT_AUTO, FORMAT_TEXT, FORMAT_CSV, FORMAT_TSV, FORMAT_JSON, FORMAT_PARQUET, FORMAT_TMX };

enum file_kind {
    KIND_UNKNOWN, /* the name does not tell, so the content must be read */
    /* The kinds that snug can train on, in the order of the choices of --data-kind. */
    KIND_RECORDS,
    KIND_PROSE,
    KIND_CODE, /* includes markup, settings and logs */
    /* The kinds that are always left out of a folder. */
    KIND_METADATA,
    KIND_BACKUP,
    KIND_BINARY,
    KIND_DOCUMENT,   /* PDF and office formats */
    KIND_ARCHIVE,    /* in a format that snug does not open, such as tar */
    KIND_OWN_OUTPUT, /* a run, a token store or a report that snug wrote */
    KIND_COUNT
};

static inline bool kind_is_readable(enum file_kind kind) {
    return kind >= KIND_RECORDS && kind <= KIND_CODE;
}

/* The first bytes of a page written by snug report, by which a folder's listing recognises the page. */
#define REPORT_PAGE_START "<!DOCTYPE html>\n<!-- snug report -->\n"

/* The path's compression suffix, such as ".gz", or "" if it has none. */
const char *compression_by_name(const char *path);
/* The file's name without its folders and without a compression suffix: data.csv for a/data.csv.gz. */
struct span bare_name(const char *path);
/* What follows the last dot of the bare name: csv for a/data.csv.gz. Empty if there is no dot. */
struct span name_extension(const char *path);
/* The format that the file's extension stands for, or FORMAT_AUTO if it stands for none. */
enum data_format format_by_name(const char *path);

enum file_kind kind_by_name(const char *path, int64_t bytes);
/* The kind of a file by `head`, which is its first few KB, decompressed. */
enum file_kind kind_by_content(struct span head);

/* Whether the extension is both a programming language's and the code of a natural language, as in corpus.pl. */
bool extension_may_be_language(const char *path);
/* Whether the extension is that of Markdown, reStructuredText or AsciiDoc. */
bool is_named_as_manual_page(const char *path);
/* Whether a folder's name suggests a backup, as backup, backup-2024-05-01, data_bak and data.old do. */
bool folder_is_for_backups(struct span name);
/* Whether the folder's name could also be that of source code that makes backups, as backup and db_backups could. */
bool folder_may_be_about_backups(struct span name);

/* The path of the file that `path` is named as a copy of: data.csv for "data - Copy.csv". Empty if there is none.
 * `is_certain` is cleared if such a name has other uses too, as "data (1).csv" and data.csv.gz have. */
struct path name_of_original(const char *path, bool *is_certain);
