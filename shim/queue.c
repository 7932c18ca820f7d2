#include "queue.h"

#include "options.h"

HOT_DATA Queue queue;

void queue_publish(void) {
    uint64_t issued = queue_issued();
    uint64_t held = options.mode == MODE_OBSERVE ? 0 : queue.held_ops_gone + queue.held.count;
    uint64_t forwarded = (issued - held) - (totals.ops - totals.held_ops);
    tally(&totals.ops_after, forwarded);
    tally(&totals.submissions, forwarded);
    tally(&totals.held_ops, held - totals.held_ops);
    tally(&totals.ops, issued - totals.ops);
}
