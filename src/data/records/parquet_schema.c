/* Turns a Parquet file's columns into fields. The parts of structs, lists and maps are named with dots, as in JSON, and
 * each field gets the SQL expression that selects it. */
#include "data/records/parquet.h"

#include "base/memory.h"

#include <stdlib.h>

enum { MAX_SAMPLED_FIELDS = 200, LISTED_ELEMENTS = 2, LISTED_KEYS = 64, LONGEST_KEY = 80 };

struct walk {
    struct parquet *parquet;
    bool is_exact[MAX_FIELDS_READ]; /* the field found for each path has exactly the spelling that was asked for */
    /* The names and child counts of the schema's nodes as the file stores them, depth first. They are needed because
     * DuckDB renames a column "text" to "text_1" if a column "Text" comes before it. */
    struct names stored_names;
    int64_t *child_counts;
    int64_t capacity;
};

/* A column, or a nested part of a column. */
struct place {
    const char *name;       /* the dotted path that users write, such as translation.fr */
    const char *expression; /* the SQL expression that selects this part */
    int64_t node;           /* the index in the stored schema of this part, or of a group that contains it */
};

static bool visit(struct walk *walk, duckdb_handle type, struct place place, snug_error *error);

/* Adds the first column of the current row to `names`. */
static bool add_name(struct parquet *parquet, struct names *names, snug_error *error) {
    struct span name = parquet_cell(parquet, 0);
    return names_add(names, path_format("%.*s", (int)name.length, name.text).text, error);
}

static bool read_stored_schema(struct walk *walk, snug_error *error) {
    struct parquet *parquet = walk->parquet;
    struct path query =
        path_format("SELECT name, CAST(num_children AS VARCHAR) FROM parquet_schema(%s)", parquet->literal.text);
    bool ok = parquet_execute(parquet, query.text, error);
    for (int64_t node = 0; parquet_next_row(parquet, &ok, error); node++) {
        if (!memory_reserve(&walk->child_counts, &walk->capacity, node + 1, sizeof *walk->child_counts, error)) {
            return false;
        }
        walk->child_counts[node] = strtoll(span_excerpt(parquet_cell(parquet, 1), 20).text, NULL, 10);
        ok = add_name(parquet, &walk->stored_names, error);
    }
    return ok;
}

static int64_t next_sibling(const struct walk *walk, int64_t node) {
    for (int64_t open = 1; open > 0 && node < walk->stored_names.count; node++) {
        open += walk->child_counts[node] - 1;
    }
    return node;
}

/* The index in stored_names of the first member of a struct that has `count` members, searching from `node` on. Parquet
 * wraps the struct of a list or a map in extra group nodes, so the member is found by its `name`, which DuckDB never
 * changes for a first member. */
static int64_t first_member_node(const struct walk *walk, int64_t node, const char *name, uint64_t count) {
    while (node + 1 < walk->stored_names.count &&
           (walk->child_counts[node] != (int64_t)count || strcmp(walk->stored_names.items[node + 1], name) != 0)) {
        node++;
    }
    return node + 1;
}

/* The name that the file stores for a node, or DuckDB's `name` if the two do not correspond. */
static const char *stored_name(const struct walk *walk, int64_t node, const char *name) {
    const struct names *names = &walk->stored_names;
    const char *stored = names->items && node < names->count ? names->items[node] : "";
    return *stored && span_has_prefix(span_of(name), stored) ? stored : name;
}

/* Quotes text for SQL: as an identifier if `quote` is a double quote, and as a string if it is a single quote. */
static struct path quoted(const char *text, char quote) {
    struct path result = {{quote}};
    int64_t length = 1;
    for (; *text && length + 4 < (int64_t)sizeof result.text; text++) {
        result.text[length] = *text;
        result.text[length + 1] = *text;
        length += 1 + (*text == quote);
    }
    result.text[length] = quote;
    result.text[length + 1] = '\0';
    return result;
}

/* Visits a list's first elements, and any element that a wanted path names. */
static bool visit_list(struct walk *walk, duckdb_handle type, struct place place, snug_error *error) {
    struct parquet *parquet = walk->parquet;
    bool ok = true;
    for (int i = 0; ok && i < LISTED_ELEMENTS + MAX_FIELDS_READ; i++) {
        const char *path = i < LISTED_ELEMENTS ? NULL : parquet->paths[i - LISTED_ELEMENTS];
        const char *rest = path ? field_path_after(path, span_of(place.name)) : NULL;
        long index = rest ? strtol(rest, NULL, 10) % INT32_MAX : i;
        if (i < LISTED_ELEMENTS || (rest && index >= LISTED_ELEMENTS)) {
            struct path name = path_format("%s.%ld", place.name, index);
            struct path element = path_format("(%s)[%ld]", place.expression, index + 1);
            ok = visit(walk, parquet->duckdb.list_type_child_type(type),
                       (struct place){name.text, element.text, place.node}, error);
        }
    }
    return ok;
}

static bool add_keys(struct parquet *parquet, struct names *keys, struct path query, snug_error *error) {
    bool ok = parquet_execute(parquet, query.text, error);
    while (parquet_next_row(parquet, &ok, error)) {
        ok = add_name(parquet, keys, error);
    }
    return ok;
}

static bool has_key_for(const struct names *keys, const char *path) {
    bool found = false;
    for (int64_t i = 0; i < keys->count; i++) {
        found |= field_path_after(path, span_of(keys->items[i])) != NULL;
    }
    return found;
}

/* Lists the keys that a map has in the first rows, and any key that a wanted path names and that some row has. */
static bool find_keys(struct parquet *parquet, struct place place, struct names *keys, snug_error *error) {
    struct path all = path_format("SELECT unnest(CAST(map_keys(%s) AS VARCHAR[])) AS k FROM", place.expression);
    struct path query = path_format(
        "SELECT DISTINCT k FROM (%s (FROM read_parquet(%s) LIMIT %d)) WHERE strlen(k) <= %d ORDER BY k LIMIT %d",
        all.text, parquet->literal.text, SAMPLE_RECORDS, LONGEST_KEY, LISTED_KEYS);
    bool ok = add_keys(parquet, keys, query, error);
    for (int i = 0; ok && i < MAX_FIELDS_READ && parquet->paths[i]; i++) {
        const char *rest = field_path_after(parquet->paths[i], span_of(place.name));
        if (rest && *rest && strlen(rest) < PATH_MAX / 8 && !has_key_for(keys, rest)) {
            query = path_format("SELECT k FROM (%s read_parquet(%s)) WHERE starts_with(lower(%s) || '.', "
                                "lower(trim(k)) || '.') LIMIT 1",
                                all.text, parquet->literal.text, quoted(rest, '\'').text);
            ok = add_keys(parquet, keys, query, error);
        }
    }
    return ok;
}

/* Visits a map's value for each key. A value is selected by its key's position, since what map[key] gives differs
 * between versions of DuckDB. */
static bool visit_map(struct walk *walk, duckdb_handle type, struct place place, snug_error *error) {
    struct names keys = {0};
    bool ok = find_keys(walk->parquet, place, &keys, error);
    for (int64_t i = 0; ok && i < keys.count; i++) {
        struct path value = path_format("map_values(%s)[list_position(CAST(map_keys(%s) AS VARCHAR[]), %s)]",
                                        place.expression, place.expression, quoted(keys.items[i], '\'').text);
        ok = visit(walk, walk->parquet->duckdb.map_type_value_type(type),
                   (struct place){path_format("%s.%s", place.name, keys.items[i]).text, value.text, place.node}, error);
    }
    names_free(&keys);
    return ok;
}

static bool visit_struct(struct walk *walk, duckdb_handle type, struct place place, snug_error *error) {
    struct duckdb *duckdb = &walk->parquet->duckdb;
    uint64_t count = duckdb->struct_type_child_count(type);
    int64_t node = place.node;
    bool ok = true;
    for (uint64_t i = 0; ok && i < count; i++) {
        char *member = duckdb->struct_type_child_name(type, i);
        node = i == 0 ? first_member_node(walk, node, member, count) : next_sibling(walk, node);
        ok = visit(walk, duckdb->struct_type_child_type(type, i),
                   (struct place){path_format("%s.%s", place.name, stored_name(walk, node, member)).text,
                                  path_format("(%s).%s", place.expression, quoted(member, '"').text).text, node},
                   error);
        duckdb->free(member);
    }
    return ok;
}

/* Whether the wanted `path` names the field `name`, with each dotted part matched as a field name. */
static bool names_field(const char *path, const char *name) {
    const char *dot = strchr(name, '.');
    const char *rest = dot ? field_path_after(path, (struct span){name, dot - name}) : NULL;
    return field_name_matches(span_of(name), path) || (rest && names_field(rest, dot + 1));
}

/* Stores a scalar's SQL expression for each wanted path that names it, preferring an exact spelling. If the scalar is
 * text, or the caller wants a sample of all fields, also adds it to parquet->names and parquet->all. */
static bool visit_leaf(struct walk *walk, int type, struct place place, snug_error *error) {
    struct parquet *parquet = walk->parquet;
    bool is_text = type == DUCKDB_VARCHAR || type == DUCKDB_BLOB;
    for (int i = 0; i < MAX_FIELDS_READ && parquet->paths[i]; i++) {
        bool is_exact = strcmp(place.name, parquet->paths[i]) == 0;
        if (is_exact ? !walk->is_exact[i]
                     : parquet->wanted[i].expression.length == 0 && names_field(parquet->paths[i], place.name)) {
            walk->is_exact[i] = is_exact;
            parquet->wanted[i].is_json = false;
            buffer_clear(&parquet->wanted[i].expression);
            buffer_print(&parquet->wanted[i].expression, is_text ? "%s" : "CAST(%s AS VARCHAR)", place.expression);
        }
    }
    if (!(is_text || parquet->reader->settings->sample) || parquet->names.count == MAX_SAMPLED_FIELDS) {
        return true;
    }
    /* A binary column may hold images, which are not worth reading for an example. */
    buffer_print(&parquet->all, is_text ? "%s%s" : "%sCAST(%s AS VARCHAR)", parquet->names.count > 0 ? ", " : "",
                 type == DUCKDB_BLOB ? "''" : place.expression);
    return names_add(&parquet->names, place.name, error);
}

/* Selects a whole value of any type. A list of JSON texts is cast to strings first, so that the nulls in those texts
 * can be told from the nulls with which Parquet pads a struct. */
static void select_whole(const struct duckdb *duckdb, duckdb_handle type, const char *expression,
                         struct selected *selected) {
    int kind = duckdb->get_type_id(type);
    duckdb_handle item = kind == DUCKDB_LIST ? duckdb->list_type_child_type(type) : NULL;
    bool has_strings = item && duckdb->get_type_id(item) == DUCKDB_VARCHAR;
    duckdb->destroy_logical_type(&item);
    selected->is_json = kind == DUCKDB_STRUCT || kind == DUCKDB_LIST || kind == DUCKDB_MAP;
    buffer_clear(&selected->expression);
    buffer_print(&selected->expression,
                 has_strings           ? "CAST(to_json(CAST(%s AS VARCHAR[])) AS VARCHAR)"
                 : selected->is_json   ? "CAST(to_json(%s) AS VARCHAR)"
                 : kind == DUCKDB_BLOB ? "%s"
                                       : "CAST(%s AS VARCHAR)",
                 expression);
}

/* Selects a column that has the name of a chat's field, and a nested value that the user has named as messages. */
static void select_for_chats(struct parquet *parquet, duckdb_handle type, struct place place) {
    const struct reader *reader = parquet->reader;
    int kind = parquet->duckdb.get_type_id(type);
    enum chat_field field = chat_field_named(span_of(place.name));
    if (field < CHAT_FIELD_COUNT &&
        (parquet->chat_columns[field].expression.length == 0 || strcmp(place.name, chat_field_name(field)) == 0)) {
        select_whole(&parquet->duckdb, type, place.expression, &parquet->chat_columns[field]);
    }
    for (int i = 0; (kind == DUCKDB_LIST || kind == DUCKDB_STRUCT) && i < MAX_FIELDS_READ && parquet->paths[i]; i++) {
        if (parquet->wanted[i].expression.length == 0 && names_field(parquet->paths[i], place.name) &&
            chats_take_container(reader, i)) {
            select_whole(&parquet->duckdb, type, place.expression, &parquet->wanted[i]);
        }
    }
}

/* Visits a column or a nested part of one according to its type, and frees `type`. */
static bool visit(struct walk *walk, duckdb_handle type, struct place place, snug_error *error) {
    struct duckdb *duckdb = &walk->parquet->duckdb;
    int kind = duckdb->get_type_id(type);
    bool ok =
        strlen(place.expression) < PATH_MAX / 2 ||
        FAIL(error, SNUG_INVALID, "%s has fields that are nested too deeply.", walk->parquet->reader->window->name);
    select_for_chats(walk->parquet, type, place);
    ok = ok && (kind == DUCKDB_STRUCT ? visit_struct(walk, type, place, error)
                : kind == DUCKDB_LIST ? visit_list(walk, type, place, error)
                : kind == DUCKDB_MAP  ? visit_map(walk, type, place, error)
                                      : visit_leaf(walk, kind, place, error));
    duckdb->destroy_logical_type(&type);
    return ok;
}

bool parquet_read_schema(struct parquet *parquet, snug_error *error) {
    struct duckdb *duckdb = &parquet->duckdb;
    struct walk walk = {.parquet = parquet};
    names_free(&parquet->names);
    buffer_clear(&parquet->all);
    bool ok = read_stored_schema(&walk, error) && parquet_select(parquet, "*", "LIMIT 0", error);
    /* The result that describes the columns is taken over, since it must outlive the queries for the keys of maps. */
    struct duckdb_result columns = parquet->result;
    parquet->result = (struct duckdb_result){0};
    int64_t node = 1;
    for (uint64_t i = 0; ok && i < duckdb->column_count(&columns); i++, node = next_sibling(&walk, node)) {
        const char *name = duckdb->column_name(&columns, i);
        ok = visit(&walk, duckdb->column_logical_type(&columns, i),
                   (struct place){stored_name(&walk, node, name), quoted(name, '"').text, node}, error);
    }
    duckdb->destroy_result(&columns);
    names_free(&walk.stored_names);
    memory_free(walk.child_counts);
    return ok && buffer_check(&parquet->all, error);
}
