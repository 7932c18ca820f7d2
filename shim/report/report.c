/* The life of the report: when the running counts are copied into the journal, when that is
 * written, and what is said at exit. */
#include "report/events.h"

#include "options.h"
#include "report/journal.h"
#include "report/profile.h"
#include "report/record.h"
#include "report/sites.h"
#include "report/summary.h"
#include "report/wording.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* Writes grow rarer as the run grows older: each waits for a share of its age, within bounds. */
typedef struct {
    uint64_t age_divisor, least_ns, most_ns;
    uint64_t due_ns;
} Rhythm;

Totals totals;

/* Its holder is the one writer. It is taken before the journal's lock. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t owner; /* 0 before the start and after the finish */
static struct {
    uint64_t started_ns, activity;
    Rhythm writes, spans, samples;
} report = {
    .writes = {20, SECOND / 4, 5 * SECOND, 0},
    .spans = {2, SECOND, 600 * SECOND, 0},
    .samples = {25, SECOND / 4, UINT64_MAX, 0},
};

static bool is_due(Rhythm *rhythm, uint64_t age_ns) {
    if (age_ns < rhythm->due_ns)
        return false;
    rhythm->due_ns =
        age_ns + MIN(MAX(age_ns / rhythm->age_divisor, rhythm->least_ns), rhythm->most_ns);
    return true;
}

static uint64_t activity(void) {
    return journal_activity() + tally_read(&totals.ops) + tally_read(&totals.submissions);
}

static void take_counts(uint64_t age_ns, bool last) {
    TotalsRow *counted = journal_totals();
#define COPY(type, name, rule) counted->name = tally_read(&totals.name);
    COUNTED_FIELDS(COPY)
#undef COPY
    FOR_ROWS(KernelRow, kernel, &journal, ROW_KERNEL)
        kernel->launches = tally_read(&kernel->row.scratch);
    journal_process()->elapsed_ns = age_ns;
    journal_process()->finished = last;
    if (is_due(&report.spans, age_ns) || last)
        journal_keep_spans();
    if ((is_due(&report.samples, age_ns) || last) &&
        journal.tables[ROW_SAMPLE].count < schemas[ROW_SAMPLE].limit)
        journal_row(ROW_SAMPLE, &(SampleRow){.at_ns = age_ns,
                                             .ops = counted->ops,
                                             .replayed_ops = counted->replayed_ops,
                                             .fused_ops = counted->fused_ops});
}

static void log_endings(void) {
    Overview overview;
    if (!(options.log & (LOG_BREAKS | LOG_SUMMARY)))
        return;
    if (overview_make(&overview, &journal) && overview.process) {
        Text *log = journal_log(LOG_BREAKS);
        if (log)
            summary_break_counts(log, &overview);
        log = journal_log(LOG_SUMMARY);
        if (log)
            summary_write(log, &overview, false);
    }
    overview_free(&overview);
}

/* With `writing` held. */
static void write_report(bool last) {
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    profile_collect(last);
    if (journal_lock_or_give_up()) {
        report.activity = activity();
        take_counts(now_ns() - report.started_ns, last);
        if (last) {
            log_endings();
            journal_close_log();
        }
        journal_unlock_unchanged();
        record_write(last);
    }
    pthread_setcancelstate(cancel_state, NULL);
}

void report_start(void) {
    int saved_errno = errno;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    journal_start();
    report.started_ns = now_ns();
    sites_start();
    record_start();
    Reason refusal = options.profile ? profile_start() : REASON_NONE;
    if (refusal != REASON_NONE)
        report_aside(refusal, NULL);
    journal_lock();
    journal_process()->profiled = options.profile && refusal == REASON_NONE;
    journal_unlock();

    pthread_mutex_lock(&writing);
    owner = getpid();
    is_due(&report.writes, 0);
    write_report(false);
    pthread_mutex_unlock(&writing);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

bool report_tick(void) {
    if (!owner || pthread_mutex_trylock(&writing) != 0)
        return owner != 0;
    int saved_errno = errno;
    bool unwritten = report.activity != activity();
    if (unwritten && owner && is_due(&report.writes, now_ns() - report.started_ns)) {
        write_report(false);
        unwritten = false;
    }
    pthread_mutex_unlock(&writing);
    errno = saved_errno;
    return unwritten;
}

void report_inactive(Reason reason, const char *detail) {
    journal_lock();
    ProcessRow *process = journal_process();
    Text *log = NULL;
    if (!process->inactive) {
        process->inactive = &reason_words[reason];
        process->detail = journal_text(detail);
        log = journal_log(LOG_ALL);
    }
    if (log) {
        text_add(log, "not active: ");
        say_reason(log, process->inactive, process->detail);
        text_newline(log);
    }
    journal_unlock();
}

void report_finish(void) {
    if (owner != getpid())
        return;
    int saved_errno = errno;
    if (lock_or_give_up(&writing)) {
        if (atomic_exchange(&owner, 0))
            write_report(true);
        pthread_mutex_unlock(&writing);
    }
    errno = saved_errno;
}
