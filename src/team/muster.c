/* What the heads of ranks say to each other before a run: who has which devices, and who is to do what. */
#include "team/ranks.h"

#include "backend/measure.h"
#include "base/memory.h"
#include "base/report.h"
#include "base/system.h"
#include "team/agreement.h"

#include <math.h>

enum { PROBE_PARCELS = 64 };

/* An upper bound. */
#define MPI_RESERVE_BYTES (48 * MIB)

static const double SLOWEST_DISK_BYTES_PER_SECOND = 5e6;

static bool tell(struct ranks *ranks, int rank, const void *from, size_t bytes, snug_error *error) {
    return streams_write(&ranks->streams, FIRST_HEAD + rank, from, (int64_t)bytes) || post_check(ranks->post, error);
}

static bool hear(struct ranks *ranks, int rank, void *to, size_t bytes, snug_error *error) {
    ranks->awaited_rank = rank;
    bool ok = streams_read(&ranks->streams, FIRST_HEAD + rank, to, (int64_t)bytes) || post_check(ranks->post, error);
    ranks->awaited_rank = 0;
    return ok;
}

static int64_t reserve_of(const struct ranks *ranks) {
    int peers = ranks->standpoint.ranks - 1;
    return peers > 0 ? MPI_RESERVE_BYTES + peers * (COURIER_BYTES_PER_PEER + 2 * HEAD_STREAM_BYTES) : 0;
}

/* A serving rank's first words. Its seats, its statement and its warnings follow. */
struct greeting {
    int64_t seats;
    int64_t statement_bytes;
    int64_t warning_bytes;
};

static void keep_warning(void *context, const snug_event *event) {
    if (event->kind == SNUG_EVENT_WARNING) {
        buffer_print(context, "%s%s", ((struct buffer *)context)->length ? "\n" : "", event->text);
    }
}

static bool measure_seats(struct fleet *fleet) {
    for (int i = 0; i < fleet->count; i++) {
        measure_device(&fleet->seats[i].device);
    }
    return true;
}

static bool greet(struct ranks *ranks, struct fleet *fleet, snug_error *error) {
    struct buffer warnings = {0};
    struct buffer text = {0};
    int64_t bytes = 0;
    json_t *statement = NULL;
    bool ok = fleet_choose(fleet, ranks->options, ranks->standpoint, reserve_of(ranks),
                           &(snug_observer){keep_warning, NULL, &warnings}, error) &&
              measure_seats(fleet) &&
              (statement = statement_create(ranks->options, ranks->standpoint.rank, ranks->reads_files, &bytes,
                                            &ranks->observer, error));
    json_append(&text, statement, JSON_LINE);
    struct greeting greeting = {fleet->count, text.length, warnings.length};
    ok = ok && buffer_check(&text, error) && buffer_check(&warnings, error) &&
         tell(ranks, 0, &greeting, sizeof greeting, error) &&
         tell(ranks, 0, fleet->seats, (size_t)fleet->count * sizeof *fleet->seats, error) &&
         tell(ranks, 0, text.data, (size_t)text.length, error) &&
         tell(ranks, 0, warnings.data, (size_t)warnings.length, error);
    json_decref(statement);
    buffer_free(&warnings);
    buffer_free(&text);
    return ok;
}

/* The first round trip opens the connection, and the second is timed. */
static bool time_link(struct ranks *ranks, int rank, double *bytes_per_second, snug_error *error) {
    const char *anything = ranks->streams.in[FIRST_HEAD + rank].memory;
    char byte = 0;
    for (int parcels = 0; parcels <= PROBE_PARCELS; parcels += PROBE_PARCELS) {
        double before = clock_seconds();
        for (int i = 0; i < parcels; i++) {
            party_send(ranks->streams.party, (struct parcel){FIRST_HEAD + rank, BOX_BIN, 0, HEAD_STREAM_BYTES},
                       anything);
        }
        if (!tell(ranks, rank, &byte, 1, error) || !hear(ranks, rank, &byte, 1, error)) {
            return false;
        }
        *bytes_per_second = (double)parcels * HEAD_STREAM_BYTES / (clock_seconds() - before);
    }
    return true;
}

static bool echo(struct ranks *ranks, snug_error *error) {
    char byte = 0;
    return hear(ranks, 0, &byte, 1, error) && tell(ranks, 0, &byte, 1, error);
}

void ranks_serve(struct ranks *ranks) {
    struct fleet fleet = {0};
    snug_error failure = {0};
    struct roster *roster = memory_allocate(1, sizeof *roster, &failure);
    struct label name = ranks_name(ranks, ranks->standpoint.rank);
    if (roster && greet(ranks, &fleet, &failure) && echo(ranks, &failure) && echo(ranks, &failure) &&
        hear(ranks, 0, roster, sizeof *roster, &failure) &&
        (ranks->crew = crew_start(ranks->post, roster, fleet.seats, name, ranks->options->timeout.real, &failure))) {
        party_await(ranks->streams.party, BOX_BIN, INT64_MAX);
    }
    error_prepend(&failure, "%s: ", name.text);
    post_end(ranks->post, &failure);
    memory_free(roster);
    memory_free(fleet.seats);
}

static bool hear_statement(struct ranks *ranks, int rank, struct greeting greeting, const json_t *own,
                           snug_error *error) {
    char *text = memory_allocate(greeting.statement_bytes + greeting.warning_bytes + 1, 1, error);
    struct label name = ranks_name(ranks, rank);
    json_t *statement = NULL;
    bool ok = text && hear(ranks, rank, text, (size_t)(greeting.statement_bytes + greeting.warning_bytes), error) &&
              (statement = json_parse_object(text, greeting.statement_bytes, 0, name.text, error)) &&
              statement_check(own, statement, name.text, error);
    if (ok && greeting.warning_bytes > 0) {
        report(ranks->outer, SNUG_EVENT_WARNING, "%s: %s", name.text, text + greeting.statement_bytes);
    }
    json_decref(statement);
    memory_free(text);
    return ok;
}

static bool admit(struct ranks *ranks, int rank, struct fleet *fleet, const json_t *own, snug_error *error) {
    struct greeting greeting;
    int64_t capacity = fleet->count;
    double link_bytes = 0;
    if (!hear(ranks, rank, &greeting, sizeof greeting, error) ||
        (fleet->count + greeting.seats > MOST_PARTS &&
         !FAIL(error, SNUG_INVALID, "a run has at most %d devices.", MOST_PARTS)) ||
        !memory_reserve(&fleet->seats, &capacity, fleet->count + greeting.seats, sizeof *fleet->seats, error) ||
        !hear(ranks, rank, fleet->seats + fleet->count, (size_t)greeting.seats * sizeof *fleet->seats, error) ||
        !hear_statement(ranks, rank, greeting, own, error) || !time_link(ranks, rank, &link_bytes, error)) {
        return false;
    }
    for (int i = 0; i < greeting.seats; i++) {
        seat_adopt(&fleet->seats[fleet->count]);
        fleet->seats[fleet->count++].link_bytes = link_bytes;
    }
    for (struct seat *seat = fleet->seats; seat->rank == 0; seat++) {
        seat->link_bytes = fmax(seat->link_bytes, link_bytes);
    }
    return true;
}

bool ranks_muster(struct ranks *ranks, struct fleet *fleet, const snug_options *options, int64_t reserve_bytes,
                  const snug_observer *observer, snug_error *error) {
    bool ok = fleet_choose(fleet, options, ranks ? ranks->standpoint : (struct standpoint){0, 1, 0, 1},
                           reserve_bytes + (ranks ? reserve_of(ranks) : 0), observer, error) &&
              (!ranks || measure_seats(fleet));
    if (ok && !ranks_are_one(ranks)) {
        int64_t bytes = 0;
        double usual = ranks->allowed_seconds;
        json_t *own = statement_create(ranks->options, 0, ranks->reads_files, &bytes, observer, error);
        ranks->allowed_seconds += (double)bytes / SLOWEST_DISK_BYTES_PER_SECOND;
        ok = own != NULL;
        for (int rank = 1; ok && rank < ranks->standpoint.ranks; rank++) {
            ok = admit(ranks, rank, fleet, own, error);
        }
        ranks->allowed_seconds = usual;
        json_decref(own);
    }
    if (ok) {
        fleet_settle(fleet);
    }
    return ok;
}

bool ranks_deploy(struct ranks *ranks, const struct roster *roster, const struct seat *seats, snug_error *error) {
    bool ok = true;
    for (int rank = 1; ok && rank < ranks->standpoint.ranks; rank++) {
        ok = tell(ranks, rank, roster, sizeof *roster, error);
    }
    streams_flush(&ranks->streams);
    return ok && (ranks->crew = crew_start(ranks->post, roster, seats, ranks_name(ranks, 0),
                                           ranks->options->timeout.real, error));
}
