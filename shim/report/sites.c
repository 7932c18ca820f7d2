#include "report/sites.h"

#include "report/events.h"
#include "report/journal.h"
#include "report/native_frames.h"
#include "report/python_frames.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>

/* PyTorch runs backward() on a thread of its own, which has no Python frames, and another thread's
 * frames may not be read. But backward() launches its first op, the gradient of one, from the
 * user's thread. So while the sites of ops are followed, the autograd thread's work is put down to
 * the latest of them. Following costs, so it is done only
 *   - at the start, until a hot trace has passed;
 *   - after a break on the autograd thread, until it is clear that they all come from one line;
 *   - again whenever the count of such breaks has doubled, in case that has changed. */
enum { OPS_AT_START = 2000, OPS_AFTER_BREAK = 20000, CONVINCING_VISITS = 8 };

_Atomic bool sites_wanted;

/* Guarded by the journal's lock. */
static struct {
    bool has_python;
    uint32_t ops_to_follow;
    const SiteRow *latest, *latest_backward;
    bool latest_is_in_pass, latest_is_new;

    /* Of the breaks on the autograd thread. A visit is one backward() that has any. */
    const SiteRow *culprit;
    uint64_t breaks, visits;
    bool has_several_culprits;
} sites;

enum { SITE_UNTESTED, SITE_IN_BACKWARD, SITE_ELSEWHERE };

static void follow_ops(uint32_t count) {
    sites.ops_to_follow = count;
    atomic_store_explicit(&sites_wanted, count > 0, memory_order_relaxed);
}

void sites_note_pass(void) {
    if (sites.ops_to_follow > 0 && sites.breaks == 0)
        follow_ops(0);
    sites.latest_is_in_pass = false;
}

void sites_start(void) {
    native_start();
    bool has_python = python_start();
    journal_lock();
    sites.has_python = has_python;
    follow_ops(has_python ? OPS_AT_START : 0);
    journal_unlock();
}

static bool is_autograd_thread(void) {
    static _Thread_local enum { UNASKED, YES, NO } answer;
    if (answer == UNASKED) {
        char name[17] = "";
        (void)prctl(PR_GET_NAME, name);
        answer = strncmp(name, "pt_autograd", strlen("pt_autograd")) == 0 ? YES : NO;
    }
    return answer == YES;
}

static const SiteRow *remember(const SiteRow *probe) {
    SiteRow *site = journal_row(ROW_SITE, probe);
    if (!site || is_autograd_thread())
        return site;
    if (site->row.scratch == SITE_UNTESTED) {
        bool in_backward = site->library_file && strstr(site->library_file, "/torch/autograd/");
        site->row.scratch = in_backward ? SITE_IN_BACKWARD : SITE_ELSEWHERE;
    }
    if (site->row.scratch == SITE_IN_BACKWARD)
        sites.latest_backward = site;
    sites.latest_is_in_pass = sites.latest_is_new = true;
    return sites.latest = site;
}

static const SiteRow *blame_for_break(void) {
    bool was_following = sites.ops_to_follow > 0;
    if (was_following && sites.latest_is_new) {
        sites.has_several_culprits |= sites.visits++ > 0 && sites.culprit != sites.latest;
        sites.culprit = sites.latest;
    }
    sites.latest_is_new = false;
    sites.breaks++;
    if (!was_following && (sites.breaks & (sites.breaks - 1)) == 0)
        sites.visits = MIN(sites.visits, CONVINCING_VISITS - 1);
    bool is_sure = sites.visits >= CONVINCING_VISITS && !sites.has_several_culprits;
    follow_ops(is_sure ? 0 : OPS_AFTER_BREAK);
    return sites.latest = sites.culprit ?: sites.latest_backward;
}

/* A backward() that is given its gradient launches nothing itself; then only the line of the op
 * before it is known. `inner` may hold a library's frame, from a hook or a custom function. */
static const SiteRow *site_of_backward(const SiteRow *inner, bool is_break) {
    static const SiteRow unknown = {.row.scratch = SITE_IN_BACKWARD};
    bool is_current = sites.ops_to_follow > 0 || sites.latest_is_in_pass;
    const SiteRow *outer = is_break     ? blame_for_break()
                           : is_current ? sites.latest
                                        : sites.latest_backward;
    outer = outer ?: &unknown;
    SiteRow probe = {
        .file = outer->file,
        .line = outer->line,
        .function = outer->function,
        .library_file = inner->library_file ?: inner->file,
        .library_line = inner->library_file ? inner->library_line : inner->line,
        .library_function = inner->library_file ? inner->library_function : inner->function,
        .thread = journal_text(outer->row.scratch == SITE_IN_BACKWARD ? "autograd" : "after")};
    return journal_row(ROW_SITE, &probe);
}

static const SiteRow *find_site(bool is_break) {
    journal_lock();
    SiteRow probe = {0};
    PythonPlace place = sites.has_python ? python_site(&probe) : PYTHON_NO_FRAMES;
    const SiteRow *site = NULL;
    if (sites.has_python && place != PYTHON_IN_USER_CODE && is_autograd_thread())
        site = site_of_backward(&probe, is_break);
    if (!site && place != PYTHON_NO_FRAMES)
        site = remember(&probe);
    if (!is_break && sites.ops_to_follow > 0)
        follow_ops(sites.ops_to_follow - 1);
    journal_unlock();
    return site || place != PYTHON_NO_FRAMES ? site : native_site();
}

const SiteRow *site_of_break(void) {
    return find_site(true);
}

Site site_here(void) {
    const SiteRow *site = find_site(false);
    return site ? (Site)site->id : 0;
}
