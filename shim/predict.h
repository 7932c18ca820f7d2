/* Finding repeats. The predictor records the ops since the last cut or break, turns what repeats
 * into hot traces, and says which trace the program seems to be in. It owns the traces, and bounds
 * them. All under the queue's lock; `keep` is a trace that must not be evicted, or NULL. */
#ifndef TGSHIM_PREDICT_H
#define TGSHIM_PREDICT_H

#include "trace.h"

enum { MAX_RECORDED = 1 << 16 };

typedef struct {
    size_t count;
    uint32_t next_search; /* the count at which predict_search() is due */
    uint32_t cycles;      /* how many cyclic traces there are */
    CUcontext context;
    CUstream stream;
    Token tokens[MAX_RECORDED];
    uint64_t marks[MAX_RECORDED];
} Recording;

extern HIDDEN Recording recording;

/* For a recording that is not full. */
static ALWAYS_INLINE void predict_append(const Token *token, uint64_t mark) {
    size_t count = recording.count++;
    token_copy(&recording.tokens[count], token);
    recording.marks[count] = mark;
}

static ALWAYS_INLINE void predict_record(const Token *token, uint64_t mark) {
    if (LIKELY(recording.count < MAX_RECORDED))
        predict_append(token, mark);
}

/* Whether predict_trace() could answer for the next op. */
static inline bool predict_may_begin(void) {
    return recording.count == 0 || recording.cycles > 0;
}

/* A trace that begins with `next`, and fits what is recorded. */
Trace *predict_trace(const Token *next);

/* A trace that is the recording followed by `next`; or, if that is NULL, just the recording. */
Trace *predict_sibling(const Token *next);

/* A pass of this trace ran to its end. */
void predict_passed(Trace *trace);

/* Looks for a loop in the recording. `following` is the trace that the program is in, or NULL. */
void predict_search(const Trace *following);

/* Ends the recording and starts another. If `worth_noting`, it may go hot. */
void predict_end(bool worth_noting);

/* Evicts a trace that has long been idle, if there is one. */
void predict_make_room(const Trace *keep);

void predict_forget(void);

#endif
