#include "capture.h"

#include "driver/gauges.h"
#include "driver/real.h"
#include "held.h"
#include "lock.h"
#include "options.h"
#include "pointwise/lifetimes.h"
#include "predict.h"
#include "report/events.h"
#include "watchdog.h"

/* The held ops are always the last ones before `position` in `trace`. */
static struct {
    Lock lock;
    Held held;

    Trace *trace; /* that the program is following, or NULL */
    uint32_t position;
    Plan *chunk;
    uint32_t due;    /* the position at which the chunk is complete */
    bool holds_pass; /* a trace is followed even on a pass that is not held */
    bool holds_chunk;
    bool studying;  /* the trace is still being described and timed */
    bool submitted; /* a plan was used, so the fuse stage may have work to do */
    uint64_t chunk_began_ns, last_op_ns;

    unsigned pauses;
    CUcontext collective_context;
    bool has_peers;
    uint64_t since; /* lifetimes_now() at the last cut or break */
    uint64_t turn, turn_at_tick, ops_at_break;
} queue;

/* --- Submitting --- */

typedef enum { AS_THEY_CAME, BY_PLAN, BY_PLAN_AS_IT_IS } Manner;

/* Submits the oldest `count` held ops, which lie in one chunk. `until` is the mark after them. */
static void submit_part(Plan *chunk, uint32_t count, uint64_t until, Manner manner) {
    Trace *trace = queue.trace;
    uint32_t first = queue.position - queue.held.count;
    Plan *plan = NULL;
    if (manner != AS_THEY_CAME)
        plan =
            count == chunk->end - chunk->first ? chunk : trace_piece(trace, first, first + count);

    if (plan) {
        Batch batch = {{queue.held.ops, count, trace->id, first, queue.since, until, trace->context,
                        trace->stream},
                       .may_build = manner == BY_PLAN};
        Outcome outcome = guards_submit(plan, &batch);
        if (UNLIKELY(!outcome.settled))
            race_withdraw(&trace->standing);
        if (UNLIKELY(outcome.wants_room))
            predict_make_room(trace);
        plan->hold_costs.wait_ns = plan == chunk && queue.chunk_began_ns && outcome.settled
                                       ? queue.last_op_ns - queue.chunk_began_ns
                                       : 0;
        queue.submitted = true;
    } else if (options.mode != MODE_OBSERVE) {
        for (uint32_t index = 0; index < count; index++)
            replay_directly(&queue.held.ops[index], trace->stream);
    }
    held_drop(&queue.held, count);
}

/* In another context the ops could run on the wrong device, so they are lost with an error. */
SLOW_PATH static bool push_context(void) {
    CUresult result = real.cuCtxPushCurrent(queue.trace->context);
    if (result != CUDA_SUCCESS && (result = real.cuCtxPushCurrent(queue.trace->context))) {
        replay_fail(result, "cuCtxPushCurrent");
        held_drop(&queue.held, queue.held.count);
    }
    return result == CUDA_SUCCESS;
}

/* Submits the held ops before position `end`, in the trace's context, whichever thread we are. */
static void submit_before(uint32_t end, Manner manner) {
    if (queue.position - queue.held.count >= end)
        return;
    CUcontext current = NULL;
    real.cuCtxGetCurrent(&current);
    bool pushed = UNLIKELY(current != queue.trace->context);
    if (pushed && !push_context())
        return;

    for (uint32_t first = 0; (first = queue.position - queue.held.count) < end;) {
        Plan *chunk =
            first >= queue.chunk->first ? queue.chunk : trace_chunk_at(queue.trace, first);
        uint32_t count = MIN(chunk->end, end) - first;
        uint64_t until = count < queue.held.count ? queue.held.ops[count].mark : lifetimes_now();
        submit_part(chunk, count, until, manner);
    }
    if (pushed && real.cuCtxPopCurrent(&current) != CUDA_SUCCESS)
        real.cuCtxPopCurrent(&current);
}

static void submit_all(Manner manner) {
    submit_before(queue.position, manner);
}

/* --- Following a trace --- */

static void enter_chunk(Plan *chunk) {
    queue.chunk = chunk;
    queue.due = chunk->end;
    queue.holds_chunk = queue.holds_pass;
    queue.chunk_began_ns = 0;
}

/* Asked when its first op comes, as the GPU may have gone idle since the chunk before. */
SLOW_PATH static void weigh_long_chunk(void) {
    if (options.policy != POLICY_MEASURED || options.mode == MODE_OBSERVE)
        return;
    queue.holds_chunk = policy_holds_long(&queue.chunk->hold_costs,
                                          gauge_backlog(queue.trace->stream), gauge_bytes_per_ns());
    queue.chunk_began_ns = now_ns();
}

static void complete_chunk(void) {
    Trace *trace = queue.trace;
    bool is_last = queue.position == trace->length;
    if (queue.chunk_began_ns)
        queue.last_op_ns = now_ns();
    if (!is_last || !trace->awaits_frees || lifetimes_now() == 0)
        submit_all(BY_PLAN);
    if (!is_last)
        enter_chunk(queue.chunk + 1);
}

/* The stream's handle may have been reused, or its capture begun by a call that we do not know. */
static bool may_hold_on(const Trace *trace) {
    CUcontext context = trace->context;
    if (trace->stream != CU_STREAM_LEGACY &&
        real.cuStreamGetCtx(trace->stream, &context) != CUDA_SUCCESS)
        return false;
    return context == trace->context && stream_runs(trace->stream);
}

static bool wins_its_race(Trace *trace) {
    Standing *standing = &trace->standing;
    Heat heat = race_pass(standing, gauge_clock(trace->stream));
    if (UNLIKELY(heat.decided))
        report_gain(trace->id, standing->on_ns, standing->off_ns, standing->stands_aside);
    return heat.holds;
}

static void follow(Trace *trace, uint32_t position) {
    queue.trace = trace;
    queue.position = position;
    queue.studying = trace->described < trace->length || trace->gaps;
    enter_chunk(position ? trace_chunk_at(trace, position) : trace->chunks);
}

static void begin_pass(Trace *trace) {
    bool rests = trace->rest > 0;
    trace->rest -= rests;
    bool is_raced = options.policy == POLICY_MEASURED && options.mode != MODE_OBSERVE;
    queue.holds_pass = !rests && may_hold_on(trace) && (!is_raced || wins_its_race(trace));
    follow(trace, 0);
}

static uint32_t time_since_last_op(void) {
    return (uint32_t)MIN(now_ns() - queue.last_op_ns, UINT32_MAX);
}

static void end_pass(void) {
    Trace *trace = queue.trace;
    if (UNLIKELY(trace->gaps))
        trace->gaps[trace->length] = time_since_last_op();
    submit_all(BY_PLAN);
    if (UNLIKELY(trace->gaps) && trace->described == trace->length)
        trace_slice_by_time(trace);
    trace->exits = trace->rest = 0;
    predict_passed(trace);
    report_pass(trace->id);
    queue.trace = NULL;
}

/* Nothing of the held ops has run yet, so sending them as they came is always right. A trace that
 * keeps ending so rests for ever more passes. */
SLOW_PATH static void side_exit(Reason guard, const Token *found) {
    enum { FREE_EXITS = 4, LONGEST_REST_BITS = 8 };
    Trace *trace = queue.trace;
    report_side_exit(trace->id, queue.position, guard, token_name(&trace->tokens[queue.position]),
                     found ? token_name(found) : NULL);
    if (queue.held.count > 0 && ++trace->exits > FREE_EXITS)
        trace->rest = 1U << MIN(trace->exits - FREE_EXITS, LONGEST_REST_BITS);
    submit_all(AS_THEY_CAME);
    queue.trace = NULL;
}

/* The held ops are also those of another hot trace, which does predict what came. */
static bool turn_to_sibling(const Token *next) {
    Trace *sibling = queue.trace->period ? NULL : predict_sibling(next);
    if (!sibling)
        return false;
    queue.holds_pass &= !sibling->standing.stands_aside;
    follow(sibling, queue.position);
    submit_before(queue.holds_chunk ? queue.chunk->first : queue.position, BY_PLAN);
    return true;
}

/* `next` is not the op that was predicted, or none was. */
__attribute__((noinline)) static void steer(const Token *next) {
    Trace *trace = queue.trace;
    if (trace && turn_to_sibling(next))
        return;
    if (trace && queue.position < trace->length) {
        side_exit(REASON_OTHER_OP, next);
    } else if (trace) {
        end_pass();
        if (trace->period && token_equal(trace->tokens, next)) {
            begin_pass(trace);
            return;
        }
    }
    if (recording.count == MAX_RECORDED) {
        report_cut(REASON_LIMIT, "trace length");
        predict_end(trace == NULL || !trace->period);
    }
    trace = predict_trace(next);
    if (trace && held_reserve(&queue.held))
        begin_pass(trace);
}

static void end_trace(void) {
    bool was_predicted = false;
    if (queue.trace) {
        if (queue.position == queue.trace->length || turn_to_sibling(NULL)) {
            was_predicted = !queue.trace->period;
            end_pass();
        } else {
            side_exit(REASON_ENDED_EARLY, NULL);
        }
    }
    predict_end(!was_predicted && recording.count < MAX_RECORDED);
    queue.since = lifetimes_now();
    tally(&queue.turn, 1);
    watchdog_wake();
}

static void cut(Reason cause, const char *call) {
    if (recording.count > 0)
        report_cut(cause, call);
    end_trace();
}

/* --- An op --- */

static void count_op(const Token *token) {
    tally(&totals.ops, 1);
    if (token->kind != OP_KERNEL)
        tally(&totals.copies, 1);
}

static void count_forwarded(Kernel *kernel) {
    report_ran(kernel);
    tally(&totals.ops_after, 1);
    tally(&totals.submissions, 1);
}

/* A submission blocks, with the lock, once its stream is full. If that stream waits for a peer in
 * this same process, the peer's launch would never come. */
static void watch_for_peers(const Kernel *collective) {
    if (!queue.collective_context)
        queue.collective_context = collective->context;
    if (queue.collective_context != collective->context && !queue.has_peers) {
        queue.has_peers = true;
        queue.pauses++;
        report_inactive(REASON_COLLECTIVE, "several GPUs of this process wait for each other");
    }
}

SLOW_PATH static void refuse(const Launch *launch, CUstream stream, const char *call) {
    if (queue.pauses == 0)
        cut(launch->refusal, call);
    if (launch->refusal == REASON_COLLECTIVE)
        watch_for_peers(launch->token.kernel);
    tally(&queue.turn, 1);
    if (queue.pauses == 0 || stream_runs(stream)) {
        count_op(&launch->token);
        count_forwarded(launch->token.kernel);
    }
}

static inline void identify_kernel(Launch *launch, CUcontext context) {
    Kernel *kernel = kernels_find(launch->handle, context);
    if (UNLIKELY(!kernel)) {
        launch->refusal = REASON_UNKNOWN_LAUNCH;
        return;
    }
    launch->token.kernel = kernel;
    launch->token.settings = kernel->settings;
    if (UNLIKELY(kernel->refusal))
        launch->refusal = kernel->refusal;
    else if (UNLIKELY(!launch->parameters) &&
             (launch->buffer ? launch->buffer_size > kernel->arguments_size
                             : kernel->parameter_count > 0))
        launch->refusal = REASON_UNKNOWN_LAUNCH;
}

SLOW_PATH static void study(const Op *op) {
    Trace *trace = queue.trace;
    if (trace->gaps && queue.position > 0)
        trace->gaps[queue.position] = time_since_last_op();
    if (trace->described == queue.position)
        report_op(trace->id, trace->described++, op, site_here());
}

/* Takes the op that the trace predicts, and says whether it is held. */
static inline bool advance(const Launch *launch, uint64_t mark) {
    Plan *chunk = queue.chunk;
    if (UNLIKELY(chunk->end - chunk->first > LONG_CHUNK_OPS) && queue.holds_chunk) {
        if (queue.position == chunk->first)
            weigh_long_chunk();
        if (held_is_full(&queue.held)) {
            report_aside(REASON_LIMIT, "held ops");
            submit_all(BY_PLAN);
        }
    }

    bool holds = queue.holds_chunk;
    if (LIKELY(holds)) {
        Op *op = held_stage(&queue.held, launch, mark);
        if (UNLIKELY(queue.studying))
            study(op);
        held_commit(&queue.held, op);
    }
    if (++queue.position == queue.due)
        complete_chunk();
    if (UNLIKELY(queue.studying))
        queue.last_op_ns = now_ns();
    return holds && options.mode != MODE_OBSERVE;
}

static inline bool admit(Launch *launch, CUcontext context, CUstream stream, const char *call) {
    if (UNLIKELY(stream != recording.stream || context != recording.context)) {
        cut(REASON_OTHER_STREAM, call);
        recording.stream = stream;
        recording.context = context;
    }
    const Trace *trace = queue.trace;
    if (trace ? UNLIKELY(queue.position == trace->length ||
                         !token_equal(&trace->tokens[queue.position], &launch->token))
              : UNLIKELY(predict_may_begin() || recording.count == MAX_RECORDED))
        steer(&launch->token);

    uint64_t mark = lifetimes_now();
    predict_record(&launch->token, mark);
    bool held = queue.trace && advance(launch, mark);
    if (UNLIKELY(recording.count == recording.next_search))
        predict_search(queue.trace);

    tally(&queue.turn, 1);
    count_op(&launch->token);
    if (held)
        tally(&totals.held_ops, 1);
    else
        count_forwarded(launch->token.kernel);
    watchdog_wake();
    return held;
}

/* The fuse stage may wait for its compiler, which it must not do under the lock. */
static inline void leave(void) {
    bool submitted = queue.submitted;
    queue.submitted = false;
    lock_give(&queue.lock);
    if (submitted)
        fuse_service();
}

bool capture_launch(Launch *launch, CUstream stream, const char *call) {
    CUcontext context = NULL;
    if (UNLIKELY(real.cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context))
        launch->refusal = REASON_UNKNOWN_LAUNCH;
    if (UNLIKELY(stream == CU_STREAM_PER_THREAD))
        launch->refusal = REASON_PER_THREAD_STREAM;
    if (UNLIKELY(atomic_load_explicit(&sites_wanted, memory_order_relaxed)))
        site_here();

    lock_take(&queue.lock);
    if (launch->token.kind == OP_KERNEL)
        identify_kernel(launch, context);
    bool held = false;
    if (UNLIKELY(launch->refusal || queue.pauses))
        refuse(launch, stream, call);
    else
        held = admit(launch, context, stream, call);
    leave();
    return held;
}

/* --- Everything else --- */

void capture_failed(void) {
    lock_take(&queue.lock);
    if (!queue.trace && recording.count > 0) {
        recording.count--;
        end_trace();
    } else if (queue.trace) {
        end_trace();
        predict_forget();
    }
    leave();
}

void capture_cut(Reason cause, const char *call) {
    lock_take(&queue.lock);
    cut(cause, call);
    leave();
}

/* Cold again, an op that keeps failing gets its error on the spot. */
static CUresult take_late_error(void) {
    CUresult error = replay_take_error();
    if (UNLIKELY(error != CUDA_SUCCESS))
        predict_forget();
    return error;
}

CUresult capture_poll(const char *call) {
    lock_take(&queue.lock);
    cut(REASON_STREAM_QUERY, call);
    CUresult late_error = take_late_error();
    leave();
    return late_error;
}

Break capture_break(void) {
    lock_take(&queue.lock);
    end_trace();
    Break found = {totals.ops - queue.ops_at_break, take_late_error()};
    queue.ops_at_break = totals.ops;
    leave();
    return found;
}

void capture_submit(void) {
    lock_take(&queue.lock);
    submit_all(BY_PLAN);
    leave();
}

void capture_pause(Reason cause, const char *call) {
    lock_take(&queue.lock);
    if (cause == REASON_TEARDOWN)
        end_trace();
    else
        cut(cause, call);
    queue.pauses++;
    queue.submitted = false;
    lock_give(&queue.lock);
}

void capture_resume(void) {
    lock_take(&queue.lock);
    queue.pauses--;
    queue.since = lifetimes_now();
    lock_give(&queue.lock);
}

void capture_mark_step(void) {
    lock_take(&queue.lock);
    cut(REASON_STEP_MARK, "tgshim_mark_step");
    tally(&totals.steps, 1);
    leave();
}

void capture_settings_changed(const void *handle) {
    lock_take(&queue.lock);
    kernels_refresh_settings(handle);
    lock_give(&queue.lock);
}

void capture_drop_plans(void) {
    lock_take(&queue.lock);
    predict_forget();
    lock_give(&queue.lock);
}

/* The fuse stage may wait for the device here, so the lock is let go. Being paused, the queue makes
 * no new trace meanwhile. */
void capture_forget_context(CUcontext context) {
    capture_drop_plans();
    fuse_forget(context);
    lock_take(&queue.lock);
    kernels_forget();
    lock_give(&queue.lock);
}

void capture_forget_code(const void *code) {
    lock_take(&queue.lock);
    bool matters = kernels_depend_on(code);
    lock_give(&queue.lock);
    if (matters)
        capture_forget_context(NULL);
}

bool capture_check_progress(void) {
    lock_take(&queue.lock);
    bool progressed = queue.turn != queue.turn_at_tick;
    queue.turn_at_tick = queue.turn;
    if (!progressed && queue.held.count > 0 && options.mode != MODE_OBSERVE) {
        report_aside(REASON_WATCHDOG, "");
        submit_all(BY_PLAN_AS_IT_IS);
    }
    lock_give(&queue.lock);
    return progressed;
}

bool capture_finish(void) {
    if (!lock_take_within(&queue.lock, 2 * SECOND))
        return false;
    submit_all(BY_PLAN_AS_IT_IS);
    queue.trace = NULL;
    queue.pauses++;
    predict_end(false);
    lock_give(&queue.lock);
    return true;
}

uint64_t capture_turn(void) {
    return __atomic_load_n(&queue.turn, __ATOMIC_RELAXED);
}

uint64_t capture_held_ops(void) {
    return options.mode == MODE_OBSERVE ? 0 : __atomic_load_n(&queue.held.count, __ATOMIC_RELAXED);
}
