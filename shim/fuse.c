/* A pass over a run takes one of three ways. Nothing that matters differs, and the last answer
 * stands; only scalars differ, and they are written into it; or the run is planned again, which
 * finds its kernels by their wiring. */
#include "fuse.h"

#include "driver/memory.h"
#include "options.h"
#include "pointwise/describe.h"
#include "pointwise/run_guards.h"

/* A run whose addresses never rest would pay for guards that never pass, so after a few misses in a
 * row they are taken only now and then. */
enum { RESTLESS_AFTER = 4, RESTLESS_RETRY = 8 };

/* A run that has been steady for so many passes need not keep to old boundaries. */
enum { CALM_AFTER = 8 };

struct FuseMemo {
    RunGuards guards;
    Rewrite rewrite;
    const Op *ops;         /* the run's, when the rewrite last pointed at them */
    uint32_t hits, misses; /* in a row */
    uint32_t replays;      /* since TGSHIM_VERIFY's last check */
    uint64_t told;
};

static Ir scratch;

bool fuse_candidate(const Token *token) {
    return pointwise_recognises(token);
}

static __attribute__((noinline)) void plan_again(FuseMemo *memo, const Run *run) {
    Rewrite *rewrite = &memo->rewrite;
    uint64_t generation = memory_generation();
    memo->guards.valid = false;
    if (!rewrite_run(rewrite, &scratch, run)) {
        rewrite->result = (Fused){0};
        return;
    }
    memo->ops = run->ops;
    describe_run(&scratch, &memo->told);
    memo->hits = 0;
    memo->misses++;
    if (!rewrite->provisional &&
        (memo->misses <= RESTLESS_AFTER || memo->misses % RESTLESS_RETRY == 0))
        run_guards_take(&memo->guards, &scratch, generation);
}

bool fuse_run(FuseMemo **slot, const Run *run, Fused *result) {
    if (UNLIKELY(!*slot) && !(*slot = calloc(1, sizeof **slot))) {
        *result = (Fused){0};
        return false;
    }
    FuseMemo *memo = *slot;
    Rewrite *rewrite = &memo->rewrite;
    if (UNLIKELY(options.verify) && rewrite->watches.count && ++memo->replays >= options.verify) {
        memo->replays = 0;
        rewrite->check_due = true;
    }

    if (run->count == 1 && memo->told) {
        /* One op never fuses, and has been reported. */
    } else if (LIKELY(!rewrite->check_due &&
                      run_guards_pass(&memo->guards, rewrite, &scratch, run))) {
        memo->misses = 0;
        if (UNLIKELY(rewrite->fenced) && ++memo->hits == CALM_AFTER) {
            rewrite_drop_fences(rewrite);
            memo->guards.valid = false;
        }
        if (UNLIKELY(memo->ops != run->ops))
            rewrite_point(rewrite, memo->ops = run->ops);
    } else {
        plan_again(memo, run);
    }
    *result = rewrite->result;
    return result->fused_kernels || result->direct;
}

void fuse_memo_free(FuseMemo *memo) {
    if (!memo)
        return;
    run_guards_free(&memo->guards);
    rewrite_free(&memo->rewrite);
    free(memo);
}
