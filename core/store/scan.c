/* Walking a snapshot, and checking it. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "store/internal.h"

enum { PAGE_ROWS = 256, PROGRESS_MILLIS = 1000 };

void kr_progress_show(const kr_store *store, kr_store_progress *progress, uint64_t done, uint64_t of)
{
    uint64_t now = kr_monotonic_millis();
    if (progress->due != 0 && now >= progress->due && of > 0) {
        kr_log(store->config.logger, KR_LOG_INFO, "%s: %" PRIu64 "%%", progress->what, done * 100 / of);
    }
    if (now >= progress->due) {
        progress->due = now + PROGRESS_MILLIS;
    }
}

static kr_status take_scanned(void *context, const kr_cell *row)
{
    kr_scan *scan = context;
    scan->after = row[0].number;
    scan->rows++;
    return scan->visit(scan->context, row);
}

kr_status kr_scan_page(kr_connection *connection, kr_scan *scan)
{
    scan->rows = 0;
    kr_sql_query(connection, scan->statement, take_scanned, scan, KR_NUMBER(scan->after), KR_NUMBER(PAGE_ROWS));
    KR_TRY(kr_sql_wait(connection));
    scan->finished = scan->rows < PAGE_ROWS;
    return KR_OK;
}

void kr_totals_count(kr_store_totals *totals, kr_span key)
{
    totals->records++;
    totals->objects += key.len > 0 && key.data[0] == KR_RECORD_OBJECT;
}

typedef struct {
    kr_store *store;
    void (*report)(void *context, const char *fault);
    void *context;
    kr_store_totals *totals;
    kr_builder page_terms; /* Each term of the page, then its record's position. */
    uint64_t terms_held, terms_found;
} check;

static void report_count(const check *work, uint64_t count, const char *what)
{
    char fault[160];
    if (count > 0) {
        (void)snprintf(fault, sizeof fault, "%s: %" PRIu64, what, count);
        work->report(work->context, fault);
    }
}

static kr_status check_record(void *context, const kr_cell *row)
{
    check *work = context;
    kr_span terms = row[KR_ROW_TERMS].bytes;
    kr_entry *entry = NULL;
    kr_totals_count(work->totals, row[KR_ROW_KEY].bytes);
    kr_status status = kr_entry_unseal(work->store, row, &entry);
    kr_record_release((kr_record *)entry);
    if (status == KR_ERR_CORRUPT) {
        work->report(work->context, kr_last_error());
    } else {
        KR_TRY(status);
    }
    for (kr_span term; kr_read_span(&terms, KR_TERM_SIZE, &term); work->terms_held++) {
        kr_add_span(&work->page_terms, term);
        kr_add_be(&work->page_terms, 8, row[KR_ROW_POSITION].number);
    }
    return kr_builder_status(&work->page_terms);
}

static kr_status count_row(void *count, const kr_cell *row)
{
    (void)row;
    ++*(uint64_t *)count;
    return KR_OK;
}

static kr_status find_page_terms(check *work, kr_connection *connection)
{
    kr_span pairs = kr_builder_span(&work->page_terms), term;
    uint64_t position;
    while (kr_read_span(&pairs, KR_TERM_SIZE, &term) && kr_read_be(&pairs, 8, &position)) {
        kr_sql_query(connection, KR_SQL_HAS_TERM, count_row, &work->terms_found, KR_BYTES(term), KR_NUMBER(position));
    }
    kr_builder_truncate(&work->page_terms, 0);
    return kr_sql_wait(connection);
}

static kr_status check_records(kr_store *store, kr_connection *connection, const kr_head *head, void *context)
{
    check *work = context;
    kr_scan scan = {KR_SQL_WALK, check_record, work};
    kr_store_progress progress = {"checking records"};
    uint64_t indexed = 0;
    while (!scan.finished) {
        KR_TRY(kr_scan_page(connection, &scan));
        KR_TRY(find_page_terms(work, connection));
        kr_progress_show(store, &progress, scan.after, head->position);
    }
    kr_sql_read(connection, KR_SQL_COUNT_TERMS, kr_take_number, &indexed);
    KR_TRY(kr_sql_wait(connection));
    report_count(work, work->terms_held - work->terms_found, "terms of records that the index lacks");
    report_count(work, indexed - work->terms_found, "terms in the index that no record holds");
    report_count(work, head->records > work->totals->records ? head->records - work->totals->records : 0,
                 "records that were deleted behind keyrail's back");
    report_count(work, work->totals->records > head->records ? work->totals->records - head->records : 0,
                 "records that were added behind keyrail's back");
    return KR_OK;
}

static kr_status count_entry(void *count, const kr_trail_entry *entry, bool *stop)
{
    (void)entry, (void)stop;
    return count_row(count, NULL);
}

kr_status kr_store_verify(kr_store *store, void (*report)(void *context, const char *fault), void *context,
                          kr_store_totals *out)
{
    check work = {store, report, context, out};
    *out = (kr_store_totals){0};
    kr_status status = kr_store_in_snapshot(store, check_records, &work);
    kr_builder_release(&work.page_terms);
    KR_TRY(status);
    status = kr_store_read_trail(store, 0, count_entry, &out->audit_entries);
    if (status == KR_ERR_CORRUPT) {
        report(context, kr_last_error());
        return KR_OK;
    }
    return status;
}
