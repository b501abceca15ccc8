/* Parquet. DuckDB streams the wanted columns, and no others, in the order of the file. */
#include "text/duckdb.h"

#include "text/fields.h"
#include "text/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_SAMPLED_FIELDS = 200, LISTED_ELEMENTS = 2 };
/* The library's own pages, and what it allocates outside its limit. */
#define LIBRARY_BYTES (48 * MIB)
#define LEAST_WORKING_BYTES (48 * MIB)

struct parquet {
    struct reader *reader;
    struct file file;
    struct duckdb duckdb;
    duckdb_handle database;
    duckdb_handle connection;
    duckdb_handle statement;
    struct duckdb_result result;
    struct names names; /* of the text fields, as users write them */
    struct buffer all;  /* their expressions in SQL */
    struct buffer wanted[MOST_FIELDS_READ];
    const char *paths[MOST_FIELDS_READ];
    struct fields fields;
    int64_t rows;
    int64_t file_bytes;
};

typedef bool row_handler(struct parquet *parquet, duckdb_handle chunk, uint64_t row, snug_error *error);

static bool refuse(const struct parquet *parquet, const char *message, snug_error *error) {
    message = message ? message : "no reason was given";
    if (strstr(message, "Out of Memory")) {
        return FAIL(error, SNUG_NO_FIT, "%s has row groups too large for what --memory leaves. Raise --memory.",
                    parquet->reader->name);
    }
    return FAIL(error, SNUG_INVALID, "%s cannot be read as Parquet. DuckDB says: %.*s", parquet->reader->name,
                (int)strcspn(message, "\n"), message);
}

static bool open_database(struct parquet *parquet, snug_error *error) {
    struct duckdb *duckdb = &parquet->duckdb;
    int64_t spare = parquet->reader->reading->spare_bytes;
    if (spare < LIBRARY_BYTES + LEAST_WORKING_BYTES) {
        return FAIL(error, SNUG_NO_FIT, "%s is Parquet, and reading it takes %s more than --memory leaves.",
                    parquet->reader->name, format_bytes((double)(LIBRARY_BYTES + LEAST_WORKING_BYTES - spare)).text);
    }
    if (!duckdb_load(duckdb, error)) {
        error_prepend(error, "%s", parquet->reader->name);
        return false;
    }
    /* The other half is for the copy of the rows that we are handed. */
    struct label limit = format_label("%lldKiB", (long long)((spare - LIBRARY_BYTES) / 2 / KIB));
    const char *const settings[][2] = {{"threads", "1"},
                                       {"memory_limit", limit.text},
                                       {"temp_directory", ""},
                                       {"autoinstall_known_extensions", "false"}};
    duckdb_handle config = NULL;
    char *message = NULL;
    bool ok = duckdb->create_config(&config) == 0;
    for (int i = 0; ok && i < COUNT_OF(settings); i++) {
        ok = duckdb->set_config(config, settings[i][0], settings[i][1]) == 0;
    }
    ok = (ok && duckdb->open_ext(NULL, &parquet->database, config, &message) == 0 &&
          duckdb->connect(parquet->database, &parquet->connection) == 0) ||
         refuse(parquet, message, error);
    duckdb->free(message);
    duckdb->destroy_config(&config);
    return ok;
}

static void end_query(struct parquet *parquet) {
    parquet->duckdb.destroy_result(&parquet->result);
    parquet->duckdb.destroy_prepare(&parquet->statement);
}

static bool execute(struct parquet *parquet, const char *query, snug_error *error) {
    struct duckdb *duckdb = &parquet->duckdb;
    end_query(parquet);
    if (duckdb->prepare(parquet->connection, query, &parquet->statement) != 0) {
        return refuse(parquet, duckdb->prepare_error(parquet->statement), error);
    }
    return duckdb->execute_prepared_streaming(parquet->statement, &parquet->result) == 0 ||
           refuse(parquet, duckdb->result_error(&parquet->result), error);
}

/* By its descriptor, so that nothing in the file's name is taken for a pattern or an address. */
static bool select_from_file(struct parquet *parquet, const char *columns, const char *limit, snug_error *error) {
    struct buffer query = {0};
    buffer_print(&query, "SELECT %s FROM read_parquet('/proc/self/fd/%d') %s", columns, parquet->file.descriptor,
                 limit);
    bool ok = buffer_check(&query, error) && execute(parquet, query.data, error);
    buffer_free(&query);
    return ok;
}

static bool for_each_row(struct parquet *parquet, row_handler *handle, snug_error *error) {
    struct duckdb *duckdb = &parquet->duckdb;
    bool ok = true;
    for (duckdb_handle chunk = NULL; ok && (chunk = duckdb->fetch_chunk(parquet->result));) {
        uint64_t rows = duckdb->data_chunk_get_size(chunk);
        for (uint64_t row = 0; ok && row < rows; row++) {
            ok = handle(parquet, chunk, row, error);
        }
        duckdb->destroy_data_chunk(&chunk);
        double share = (double)parquet->reader->row / (double)max64(parquet->rows, 1);
        ok = ok && reader_tick(parquet->reader, (int64_t)(share * (double)parquet->file_bytes), error);
    }
    return ok &&
           (!duckdb->result_error(&parquet->result) || refuse(parquet, duckdb->result_error(&parquet->result), error));
}

static struct span cell_at(const struct parquet *parquet, duckdb_handle chunk, uint64_t row, int64_t column) {
    duckdb_handle vector = parquet->duckdb.data_chunk_get_vector(chunk, (uint64_t)column);
    const uint64_t *validity = parquet->duckdb.vector_get_validity(vector);
    const struct duckdb_string *string = (struct duckdb_string *)parquet->duckdb.vector_get_data(vector) + row;
    if (validity && !(validity[row / 64] >> row % 64 & 1)) {
        return (struct span){""};
    }
    const char *inlined = (const char *)string + offsetof(struct duckdb_string, prefix);
    return (struct span){string->length <= DUCKDB_INLINED_BYTES ? inlined : string->pointer, string->length};
}

static struct path member_expression(const char *parent, const char *name) {
    struct path text = path_format("%s%s%s\"", *parent ? "(" : "", parent, *parent ? ")." : "");
    for (; *name; name++) {
        text = path_format("%s%c%s", text.text, *name, *name == '"' ? "\"" : "");
    }
    return path_format("%s\"", text.text);
}

static bool visit(struct parquet *parquet, duckdb_handle type, const char *name, const char *expression,
                  snug_error *error);

/* The first elements, and any other that is asked for. */
static bool visit_list(struct parquet *parquet, duckdb_handle type, const char *name, const char *expression,
                       snug_error *error) {
    if (parquet->reader->has_conversations && parquet->paths[0] &&
        field_name_matches(span_of(name), parquet->paths[0])) {
        buffer_print(&parquet->wanted[0], "CAST(to_json(%s) AS VARCHAR)", expression);
    }
    bool ok = true;
    for (int i = 0; ok && i < LISTED_ELEMENTS + MOST_FIELDS_READ; i++) {
        const char *path = i < LISTED_ELEMENTS ? NULL : parquet->paths[i - LISTED_ELEMENTS];
        size_t length = strlen(name);
        bool is_asked = path && strncasecmp(path, name, length) == 0 && path[length] == '.';
        long index = is_asked ? strtol(path + length + 1, NULL, 10) % INT32_MAX : i;
        if (i < LISTED_ELEMENTS || (is_asked && index >= LISTED_ELEMENTS)) {
            ok = visit(parquet, parquet->duckdb.list_type_child_type(type), path_format("%s.%ld", name, index).text,
                       path_format("(%s)[%ld]", expression, index + 1).text, error);
        }
    }
    return ok;
}

static bool visit_leaf(struct parquet *parquet, int type, const char *name, const char *expression, snug_error *error) {
    bool is_text = type == DUCKDB_VARCHAR || type == DUCKDB_BLOB;
    for (int i = 0; i < MOST_FIELDS_READ && parquet->paths[i]; i++) {
        if (parquet->wanted[i].length == 0 &&
            field_name_matches((struct span){name, (int64_t)strlen(name)}, parquet->paths[i])) {
            buffer_print(&parquet->wanted[i], is_text ? "%s" : "CAST(%s AS VARCHAR)", expression);
        }
    }
    if (!is_text || parquet->names.count == MOST_SAMPLED_FIELDS) {
        return true;
    }
    /* A binary column may hold images, which are not worth reading for an example. */
    buffer_print(&parquet->all, "%s%s", parquet->names.count > 0 ? ", " : "", type == DUCKDB_BLOB ? "''" : expression);
    return names_add(&parquet->names, name, error);
}

/* Takes over `type`. */
static bool visit(struct parquet *parquet, duckdb_handle type, const char *name, const char *expression,
                  snug_error *error) {
    struct duckdb *duckdb = &parquet->duckdb;
    int kind = duckdb->get_type_id(type);
    bool ok = strlen(expression) < PATH_MAX / 2 ||
              FAIL(error, SNUG_INVALID, "%s has fields that are nested too deeply.", parquet->reader->name);
    for (uint64_t i = 0; ok && kind == DUCKDB_STRUCT && i < duckdb->struct_type_child_count(type); i++) {
        char *member = duckdb->struct_type_child_name(type, i);
        ok = visit(parquet, duckdb->struct_type_child_type(type, i), path_format("%s.%s", name, member).text,
                   member_expression(expression, member).text, error);
        duckdb->free(member);
    }
    if (ok && kind != DUCKDB_STRUCT) {
        ok = kind == DUCKDB_LIST ? visit_list(parquet, type, name, expression, error)
                                 : visit_leaf(parquet, kind, name, expression, error);
    }
    duckdb->destroy_logical_type(&type);
    return ok;
}

/* Lists the text fields, and finds the expressions of `paths`. */
static bool read_schema(struct parquet *parquet, snug_error *error) {
    struct duckdb *duckdb = &parquet->duckdb;
    names_free(&parquet->names);
    buffer_clear(&parquet->all);
    bool ok = select_from_file(parquet, "*", "LIMIT 0", error);
    for (uint64_t i = 0; ok && i < duckdb->column_count(&parquet->result); i++) {
        const char *name = duckdb->column_name(&parquet->result, i);
        ok = visit(parquet, duckdb->column_logical_type(&parquet->result, i), name, member_expression("", name).text,
                   error);
    }
    return ok && buffer_check(&parquet->all, error);
}

static bool sample_row(struct parquet *parquet, duckdb_handle chunk, uint64_t row, snug_error *error) {
    for (int64_t i = 0; i < parquet->names.count; i++) {
        fields_note(&parquet->fields, parquet->names.items[i], i, cell_at(parquet, chunk, row, i));
    }
    return !parquet->fields.failed || FAIL_NO_MEMORY(error);
}

static bool sample_fields(struct parquet *parquet, snug_error *error) {
    for (int64_t i = 0; i < parquet->names.count; i++) {
        fields_note(&parquet->fields, parquet->names.items[i], i, (struct span){0});
    }
    return parquet->names.count == 0 ||
           (select_from_file(parquet, parquet->all.data, format_label("LIMIT %d", SAMPLE_RECORDS).text, error) &&
            for_each_row(parquet, sample_row, error));
}

static bool choose_fields(struct parquet *parquet, snug_error *error) {
    struct reader *reader = parquet->reader;
    memcpy(parquet->paths, reader->composition.names, sizeof parquet->paths);
    if (!read_schema(parquet, error) || !sample_fields(parquet, error)) {
        return false;
    }
    if (!parquet->paths[0]) {
        if (!fields_find_conversations(&parquet->fields, reader, &parquet->paths[0], error)) {
            return false;
        }
        const struct field *field = parquet->paths[0] ? NULL : fields_find_text(&parquet->fields, reader, error);
        parquet->paths[0] = field ? field->name.text : parquet->paths[0];
        if (!parquet->paths[0] || !read_schema(parquet, error)) {
            return false;
        }
    }
    for (int i = 0; i < reader->field_count; i++) {
        if (parquet->wanted[i].length == 0) {
            return buffer_check(&parquet->wanted[i], error) &&
                   fields_refuse_unknown(&parquet->fields, reader, parquet->paths[i], error);
        }
    }
    for (int i = 1; i < reader->field_count; i++) {
        buffer_print(&parquet->wanted[0], ", %s", buffer_text(&parquet->wanted[i]));
    }
    return buffer_check(&parquet->wanted[0], error);
}

static bool count_rows(struct parquet *parquet, duckdb_handle chunk, uint64_t row, snug_error *error) {
    (void)error;
    parquet->rows = ((int64_t *)parquet->duckdb.vector_get_data(parquet->duckdb.data_chunk_get_vector(chunk, 0)))[row];
    return true;
}

static bool add_row(struct parquet *parquet, duckdb_handle chunk, uint64_t row, snug_error *error) {
    struct reader *reader = parquet->reader;
    struct span fields[MOST_FIELDS_READ] = {{0}};
    reader->row++;
    for (int i = 0; i < reader->field_count; i++) {
        fields[i] = cell_at(parquet, chunk, row, i);
        if (utf8_valid_length(fields[i].text, fields[i].length) < fields[i].length) {
            return reader_skip_damaged(reader, error);
        }
    }
    return reader_add_record(reader, fields, error);
}

static bool read_rows(struct parquet *parquet, snug_error *error) {
    /* The cache would keep all that has been read. Versions before 1.3 have neither it nor the setting. */
    execute(parquet, "SET enable_external_file_cache = false", error);
    /* This buffer counts a string as 16 bytes, however long it is, and lies outside the limit. */
    execute(parquet, "SET streaming_buffer_size = '1B'", error);
    if (!select_from_file(parquet, "count(*)", "", error) || !for_each_row(parquet, count_rows, error) ||
        !choose_fields(parquet, error)) {
        return false;
    }
    reader_explain(parquet->reader, "Parquet, %s row%s, %s", format_count(parquet->rows).text, plural(parquet->rows),
                   fields_describe_choice(&parquet->fields, parquet->reader, parquet->paths[0]).text);
    return select_from_file(parquet, parquet->wanted[0].data, "", error) && for_each_row(parquet, add_row, error);
}

bool read_parquet(struct reader *reader, const char *path, int64_t file_bytes, snug_error *error) {
    if (!path_is_regular(path) || stream_compression(reader->source.stream)) {
        return FAIL(error, SNUG_INVALID, "%s is Parquet, which is read from its end. Save it as a plain file first.",
                    reader->name);
    }
    struct parquet parquet = {reader, .file_bytes = file_bytes};
    bool ok = file_open(&parquet.file, path, FILE_READ, error) && open_database(&parquet, error) &&
              read_rows(&parquet, error);
    if (parquet.database) {
        end_query(&parquet);
        parquet.duckdb.disconnect(&parquet.connection);
        parquet.duckdb.close(&parquet.database);
    }
    duckdb_unload(&parquet.duckdb);
    file_close(&parquet.file);
    fields_free(&parquet.fields);
    names_free(&parquet.names);
    buffer_free(&parquet.all);
    for (int i = 0; i < MOST_FIELDS_READ; i++) {
        buffer_free(&parquet.wanted[i]);
    }
    return ok;
}
