#include "report/events.h"

#include "options.h"
#include "report/journal.h"
#include "report/profile.h"
#include "report/sites.h"
#include "report/wording.h"

#include <inttypes.h>
#include <string.h>

enum {
    DETAIL_INDENT = 10,
    LOGGED_LABELS = 400,
    MOST_LOGGED_CHANGES = 8, /* of one group or one graph */
    LONGEST_SOURCE = 256 << 10,
    MOST_SOURCE_BYTES = 4 << 20,
};

/* Guarded by the journal's lock. */
static struct {
    TraceRow *just_passed; /* until it is known what ended the pass */
    uint64_t boundary_ns;  /* of the last break or pass */
    size_t source_bytes;
    struct {
        const char *call;
        CutRow *row;
    } cuts[REASON_COUNT];
} recent;

static uint64_t time_now(void) {
    return journal_time(now_ns());
}

static TraceRow *find_trace(uint32_t id) {
    return ledger_find(&journal, ROW_TRACE, &(TraceRow){.id = id});
}

static void end_pass(const ReasonWords *reason, const SiteRow *site) {
    TraceRow *trace = recent.just_passed;
    recent.just_passed = NULL;
    /* The end of the run, or of an epoch, must not rename the end of every pass before it. */
    if (trace && !trace->cyclic && (trace->passes & (trace->passes - 1)) == 0) {
        trace->ended_by = reason;
        trace->end_site = site;
    }
}

static void unsettle(TraceRow *trace) {
    trace->settled_ns = time_now();
    trace->steady_passes = 0;
}

static void log_break(Text *log, const BreakRow *row) {
    text_add(log, "break at ");
    say_site(log, row->site, true);
    text_add(log, ": ");
    say_reason(log, row->reason, row->call);
    text_newline(log);
    if (row->site && row->site->library_file) {
        text_column(log, DETAIL_INDENT);
        text_add(log, "via ");
        say_library_frame(log, row->site);
        text_newline(log);
    }
    say_fix(log, DETAIL_INDENT, break_fix(row));
}

void report_break(Reason cause, const char *call, uint64_t ops, uint64_t began_ns) {
    uint64_t ended_ns = now_ns();
    BreakRow probe = {.site = site_of_break(), .reason = &reason_words[cause]};
    journal_lock();
    BreakRow *row = journal_row(ROW_BREAK, &probe)
                        ?: journal_spare_row(ROW_BREAK, &(BreakRow){.reason = probe.reason});
    if (row && row->count++ == 0) {
        row->call = journal_text(call);
        Text *log = journal_log(LOG_BREAKS);
        if (log)
            log_break(log, row);
    }
    if (row) {
        uint64_t wait_ns = began_ns && began_ns < ended_ns ? ended_ns - began_ns : 0;
        row->ops += ops;
        row->wait_ns += wait_ns;
        end_pass(row->reason, row->site);
        profile_note_break(row, ended_ns);
        recent.boundary_ns = journal_time(ended_ns);
        journal_span(&(Span){journal_time(ended_ns - wait_ns), wait_ns, .wait = row});
    }
    journal_unlock();
}

static SLOW_PATH CutRow *find_cut(Reason cause, const char *call) {
    CutRow probe = {.reason = &reason_words[cause], .call = journal_text(call)};
    CutRow *row = journal_row(ROW_CUT, &probe)
                      ?: journal_spare_row(ROW_CUT, &(CutRow){.reason = probe.reason});
    Text *log = row && row->count == 0 ? journal_log(LOG_GRAPHS) : NULL;
    if (log) {
        text_add(log, "cut, though nobody waits: ");
        say_reason(log, row->reason, row->call);
        text_newline(log);
    }
    return row;
}

void report_cut(Reason cause, const char *call) {
    journal_lock();
    CutRow *row = recent.cuts[cause].row;
    if (!row || recent.cuts[cause].call != call) {
        row = recent.cuts[cause].row = find_cut(cause, call);
        recent.cuts[cause].call = call;
    }
    if (row)
        row->count++;
    end_pass(&reason_words[cause], NULL);
    journal_unlock();
}

/* TGSHIM_PROFILE=1 and TGSHIM_VERIFY were asked for, so what they have to say is always said. */
static unsigned channels_of(Reason reason) {
    if (reason == REASON_NO_CUPTI || reason == REASON_PROFILER_IN_USE ||
        reason == REASON_VERIFY_MISMATCH)
        return JOURNAL_ALWAYS;
    return reason == REASON_NO_NVRTC ? LOG_FUSION | LOG_CODE : LOG_GRAPHS | LOG_GUARDS;
}

void report_aside(Reason reason, const char *detail) {
    journal_lock();
    AsideRow probe = {.reason = &reason_words[reason]};
    if (journal.tables[ROW_ASIDE].count < schemas[ROW_ASIDE].limit)
        probe.detail = journal_text(detail);
    else if (detail)
        probe.detail = ledger_text(&journal, detail, strlen(detail), false);
    AsideRow *row = journal_row(ROW_ASIDE, &probe)
                        ?: journal_spare_row(ROW_ASIDE, &(AsideRow){.reason = probe.reason});
    Text *log = row && row->count++ == 0 ? journal_log(channels_of(reason)) : NULL;
    if (log) {
        text_add(log, "stepped aside: ");
        say_reason(log, row->reason, row->detail);
        text_newline(log);
        say_fix(log, DETAIL_INDENT, row->reason->fix);
    }
    journal_unlock();
}

uint64_t *report_kernel(const char *name) {
    static uint64_t without_memory;
    journal_lock();
    KernelRow *row = journal_kernel(name);
    journal_unlock();
    return row ? &row->row.scratch : &without_memory;
}

void report_trial(const char *name) {
    journal_lock();
    KernelRow *row = journal_kernel(name);
    if (row)
        row->trials++;
    journal_unlock();
}

void report_trace(uint32_t trace, uint32_t length, bool cyclic) {
    journal_lock();
    TraceRow *row = journal_row(
        ROW_TRACE,
        &(TraceRow){.id = trace, .length = length, .cyclic = cyclic, .hot_ns = time_now()});
    Text *log = row ? journal_log(LOG_GRAPHS) : NULL;
    if (log) {
        text_add(log, "trace %u went hot at %s: %s%s", trace, figure_time(row->hot_ns).text,
                 figure_things(length, "op").text, cyclic ? ", a loop without a break" : "");
        text_newline(log);
    }
    journal_unlock();
}

static OpRow *find_op(uint32_t trace, uint32_t position) {
    OpRow probe = {.trace = find_trace(trace), .position = position};
    return probe.trace ? journal_row(ROW_OP, &probe) : NULL;
}

void report_op(uint32_t trace, uint32_t position, const Op *op, Site site) {
    journal_lock();
    OpRow *row = find_op(trace, position);
    if (row) {
        const Token *token = &op->token;
        row->kernel = journal_kernel(op_name(op));
        row->site = site ? ledger_row(&journal, ROW_SITE, site - 1) : NULL;
        if (token->kind == OP_KERNEL) {
            row->blocks = (uint64_t)op->grid[0] * op->grid[1] * op->grid[2];
            row->threads = (uint64_t)token->block[0] * token->block[1] * token->block[2];
        } else if (token->kind == OP_COPY) {
            row->bytes = ((const CopyArguments *)op->arguments)->bytes;
        } else {
            row->bytes = ((const MemsetArguments *)op->arguments)->count * token->settings;
        }
    }
    journal_unlock();
}

void report_pass(uint32_t trace) {
    journal_lock();
    TraceRow *row = recent.just_passed = find_trace(trace);
    if (row) {
        uint64_t now = MAX(time_now(), recent.boundary_ns);
        row->passes++;
        row->steady_passes++;
        journal_span(&(Span){recent.boundary_ns, now - recent.boundary_ns, .trace = row});
        recent.boundary_ns = now;
    }
    journal_unlock();
}

void report_graph(uint32_t trace, uint32_t first, uint32_t count, uint32_t nodes,
                  CUgraphExec graph) {
    uint32_t id = profile_graph_id(graph);
    journal_lock();
    TraceRow *owner = find_trace(trace);
    GraphRow *row =
        owner ? journal_row(ROW_GRAPH, &(GraphRow){.trace = owner, .first = first}) : NULL;
    profile_note_graph(id, row);
    if (row && (row->count != count || row->nodes != nodes)) {
        unsettle(owner);
        row->count = count;
        row->nodes = nodes;
        row->at_ns = owner->settled_ns;
    }
    Text *log = row && row->builds++ < MOST_LOGGED_CHANGES ? journal_log(LOG_GRAPHS) : NULL;
    if (log) {
        text_add(log, "trace %u, ops %u-%u: graph of %s built%s at %s", trace, first,
                 first + count - 1, figure_things(nodes, "node").text,
                 row->builds > 1 ? " again" : "", figure_time(time_now()).text);
        text_newline(log);
    }
    journal_unlock();
}

void report_side_exit(uint32_t trace, uint32_t position, Reason guard, const char *expected,
                      const char *found) {
    journal_lock();
    SideExitRow probe = {.trace = find_trace(trace),
                         .position = position,
                         .reason = &reason_words[guard],
                         .expected = journal_kernel(expected),
                         .found = journal_kernel(found)};
    SideExitRow *row =
        journal_row(ROW_SIDE_EXIT, &probe)
            ?: journal_spare_row(ROW_SIDE_EXIT, &(SideExitRow){.reason = probe.reason});
    Text *log = row && row->count++ == 0 ? journal_log(LOG_GUARDS) : NULL;
    if (log) {
        const OpRow *op =
            ledger_find(&journal, ROW_OP, &(OpRow){.trace = row->trace, .position = position});
        text_add(log, "guard %s failed in ", row->reason->name);
        say_side_exit(log, row);
        if (op && op->site) {
            text_add(log, "; the expected op is from ");
            say_line(log, op->site, false);
        }
        text_newline(log);
    }
    recent.just_passed = NULL;
    journal_unlock();
}

void report_gain(uint32_t trace, uint64_t on_ns, uint64_t off_ns, bool stands_aside) {
    journal_lock();
    TraceRow *row = find_trace(trace);
    bool is_news = row && (!row->on_ns || row->stands_aside != stands_aside);
    if (row) {
        row->on_ns = on_ns;
        row->off_ns = off_ns;
        row->stands_aside = stands_aside;
    }
    Text *log = is_news ? journal_log(LOG_GRAPHS) : NULL;
    if (log) {
        text_add(log, "trace %u takes %s with the shim and %s without%s", trace,
                 figure_time(on_ns).text, figure_time(off_ns).text,
                 stands_aside ? ", so the shim stands aside" : "");
        text_newline(log);
    }
    journal_unlock();
}

void report_placement(uint32_t trace, uint32_t position, const char *label, const char *shape,
                      const char *group, Reason reason) {
    journal_lock();
    OpRow *row = find_op(trace, position);
    if (!row) {
        journal_unlock();
        return;
    }
    /* Shapes may change on every pass, so the first stands for all. */
    row->label = row->label ?: journal_text(label);
    row->shape = row->shape ?: journal_text(shape);
    row->group = journal_text(group);
    row->reason = &reason_words[reason];
    /* Any other reason is its group's, and is said once for all of that group's ops. */
    bool is_its_own = reason == REASON_OPAQUE || reason == REASON_ALONE ||
                      reason == REASON_HAZARD || reason == REASON_INCONSISTENT ||
                      reason == REASON_UNSEEN_MODE;
    bool is_news = is_its_own && row->row.scratch != reason;
    Text *log = is_news ? journal_log(LOG_FUSION) : NULL;
    if (log) {
        row->row.scratch = reason;
        text_add(log, "trace %u, op %u: %s not fused: %s", trace, position, op_short_name(row).text,
                 row->reason->cause);
        text_newline(log);
    }
    journal_unlock();
}

static void log_group(Text *log, const GroupRow *row) {
    bool in_use = reason_is_none(row->state);
    text_add(log, "trace %" PRIu64 ", ops %" PRIu64 "-%" PRIu64 ": ", row->trace->id, row->first,
             row->first + row->count - 1);
    text_add(log, "%s ",
             !in_use                        ? "could fuse"
             : options.mode == MODE_OBSERVE ? "would fuse"
                                            : "fused");
    say_group(log, row, LOGGED_LABELS);
    text_add(log, " (id %s, at %s)", row->id ?: "?", figure_time(time_now()).text);
    text_newline(log);
    if (!in_use) {
        text_column(log, DETAIL_INDENT);
        text_add(log, "not in use: %s", row->state->cause);
        text_newline(log);
        say_fix(log, DETAIL_INDENT, row->state->fix);
    }
    if (reason_is_none(row->boundary) || row->first + row->count >= row->trace->length)
        return;
    const OpRow *next = ledger_find(
        &journal, ROW_OP, &(OpRow){.trace = row->trace, .position = row->first + row->count});
    text_column(log, DETAIL_INDENT);
    text_add(log, "the next op");
    if (next && next->kernel)
        text_add(log, ", %s,", op_short_name(next).text);
    text_add(log, " is left out: %s", row->boundary->cause);
    text_newline(log);
}

/* Groups that a new one has swallowed are emptied, since rows are never removed. */
static void retire_covered_groups(const GroupRow *row) {
    for (uint64_t first = row->first + 1; first < row->first + row->count; first++) {
        GroupRow *covered =
            ledger_find(&journal, ROW_GROUP, &(GroupRow){.trace = row->trace, .first = first});
        if (covered)
            covered->count = 0;
    }
}

void report_group(const GroupEvent *group) {
    journal_lock();
    TraceRow *owner = find_trace(group->trace);
    GroupRow *row =
        owner ? journal_row(ROW_GROUP, &(GroupRow){.trace = owner, .first = group->first}) : NULL;
    if (!row) {
        journal_unlock();
        return;
    }
    const char *id = journal_text(group->id);
    bool is_news =
        row->id != id || row->count != group->count || row->state != &reason_words[group->state];
    row->kernels = group->kernels;
    row->bytes_before = group->bytes_before;
    row->bytes_after = group->bytes_after;
    row->boundary = &reason_words[group->boundary];
    if (is_news) {
        /* Going back to a kernel that is compiled already, as shapes come and go, is still steady.
         */
        if (row->state != &reason_words[group->state])
            unsettle(owner);
        row->id = id;
        row->count = group->count;
        row->labels = journal_text(group->labels);
        row->state = &reason_words[group->state];
        retire_covered_groups(row);
        Text *log = row->row.scratch++ < MOST_LOGGED_CHANGES ? journal_log(LOG_FUSION) : NULL;
        if (log)
            log_group(log, row);
    }
    journal_unlock();
}

static const char *keep_source(const char *source) {
    size_t length = source ? strnlen(source, LONGEST_SOURCE + 1) : 0;
    if (length == 0 || length > LONGEST_SOURCE || recent.source_bytes + length > MOST_SOURCE_BYTES)
        return NULL;
    recent.source_bytes += length;
    return ledger_text(&journal, source, length, true);
}

void report_code(const char *id, const char *source, bool cached, uint64_t compile_ns) {
    journal_lock();
    CompileRow *row =
        journal_row(ROW_COMPILE, &(CompileRow){.id = journal_text(id), .cached = cached})
            ?: journal_spare_row(ROW_COMPILE, &(CompileRow){.cached = cached});
    Text *log = NULL;
    if (row && row->count++ == 0) {
        row->at_ns = time_now();
        row->source = row->id ? keep_source(source) : NULL;
        log = journal_log(LOG_CODE);
    }
    if (row)
        row->compile_ns += cached ? 0 : compile_ns;
    if (log) {
        text_add(log, "code of %s, %s%s:", id ?: "?", cached ? "from the cache" : "compiled in ",
                 cached ? "" : figure_time(compile_ns).text);
        text_newline(log);
        text_block(log, 4, source ?: "");
    }
    journal_unlock();
}

void report_verdict(const char *subject, bool fused, Reason verdict, bool cached,
                    const char *detail) {
    journal_lock();
    VerdictRow bare = {.fused = fused, .reason = &reason_words[verdict], .cached = cached};
    VerdictRow probe = bare;
    probe.subject = journal_text(subject);
    VerdictRow *row = journal_row(ROW_VERDICT, &probe) ?: journal_spare_row(ROW_VERDICT, &bare);
    if (row && row->count++ == 0) {
        row->detail = journal_text(detail);
        row->at_ns = time_now();
        Text *log = journal_log(verdict == REASON_VERIFY_MISMATCH ? JOURNAL_ALWAYS : LOG_FUSION);
        if (log) {
            say_verdict(log, row);
            text_newline(log);
            say_fix(log, DETAIL_INDENT, row->reason->fix);
        }
    }
    journal_unlock();
}

void report_checked(void) {
    journal_lock();
    journal_totals()->checks++;
    journal_unlock();
}
