#include "report/events.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

Totals totals;
_Atomic bool sites_wanted;
_Thread_local bool inside_cupti;
static uint64_t launches;

Site site_here(void) {
    return 0;
}
void report_start(void) {}
bool report_tick(void) {
    return 0;
}
void report_finish(void) {}
uint64_t *report_kernel(const char *name) {
    return &launches;
}
void report_trial(const char *name) {}
void report_break(Reason cause, const char *call, uint64_t ops, uint64_t began_ns) {}
void report_cut(Reason cause, const char *call) {}
void report_aside(Reason reason, const char *detail) {}
void report_inactive(Reason reason, const char *detail) {}
void report_trace(uint32_t trace, uint32_t length, bool cyclic) {}
void report_op(uint32_t trace, uint32_t position, const Op *op, Site site) {}
void report_pass(uint32_t trace) {}
void report_graph(uint32_t trace, uint32_t first, uint32_t count, uint32_t nodes,
                  CUgraphExec graph) {}
void report_side_exit(uint32_t trace, uint32_t position, Reason guard, const char *expected,
                      const char *found) {}
void report_gain(uint32_t trace, uint64_t on_ns, uint64_t off_ns, bool stands_aside) {}
void report_placement(uint32_t trace, uint32_t position, const char *label, const char *shape,
                      const char *group, Reason reason) {}
void report_group(const GroupEvent *group) {}
void report_code(const char *id, const char *source, bool cached, uint64_t compile_ns) {}
void report_verdict(const char *subject, bool fused, Reason verdict, bool cached,
                    const char *detail) {}
