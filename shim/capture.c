#include "capture.h"

#include "driver/gauges.h"
#include "options.h"
#include "queue.h"

HOT_DATA Queue queue;

/* How the trace that is followed is being held. */
static struct {
    Plan *chunk;
    bool holds; /* a trace is followed even on a pass that is not held */
    bool holds_chunk;
    bool studying; /* the trace is still being described and timed */
    uint64_t chunk_began_ns, last_op_ns;
} pass;

static struct {
    unsigned pauses;
    CUcontext collective_context;
    bool has_peers, has_several_contexts;
    bool submitted; /* a plan was used, so the fuse stage may have work to do */
    uint64_t since; /* lifetimes_now() at the last cut or break */
    uint64_t ends;  /* cuts and breaks */
    uint64_t ops;   /* issued, and those that the fast path may yet take */
    uint64_t held_ops_gone, held_at_tick, turn_at_tick, ops_at_break;
} capture;

static uint64_t ops_issued(void) {
    size_t cold_until = queue_cold_until();
    return capture.ops - (cold_until ? cold_until - recording.count : queue.hot_ops);
}

/* It changes with every op, cut and break. */
static uint64_t current_turn(void) {
    return ops_issued() + capture.ends;
}

static void allow_quick_ops(uint32_t count) {
    capture.ops = ops_issued() + count;
    atomic_store_explicit(&queue.cold_until, count && !queue.trace ? recording.count + count : 0,
                          memory_order_relaxed);
    queue.hot_ops = queue.trace ? count : 0;
}

/* Takes the lock to change something. The fast paths are shut until leave(). */
static void enter(void) {
    lock_take(&queue.lock);
    allow_quick_ops(0);
}

/* The fast path only counts ops, so the report's totals catch up here. The report tells by them
 * which cut, pass and break belong together. */
static void publish_totals(void) {
    uint64_t held = options.mode == MODE_OBSERVE ? 0 : capture.held_ops_gone + queue.held.count;
    uint64_t forwarded = (ops_issued() - held) - (totals.ops - totals.held_ops);
    tally(&totals.ops_after, forwarded);
    tally(&totals.submissions, forwarded);
    tally(&totals.held_ops, held - totals.held_ops);
    tally(&totals.ops, ops_issued() - totals.ops);
}

static void drop_held(uint32_t count) {
    held_drop(&queue.held, count);
    capture.held_ops_gone += count;
}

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
        Batch batch = {{queue.held.ops, count, trace->id, first, capture.since, until,
                        trace->context, trace->stream},
                       .may_build = manner == BY_PLAN};
        Outcome outcome = guards_submit(plan, &batch);
        if (UNLIKELY(!outcome.settled))
            race_withdraw(&trace->standing);
        if (UNLIKELY(outcome.wants_room))
            predict_make_room(trace);
        plan->hold_costs.wait_ns = plan == chunk && pass.chunk_began_ns && outcome.settled
                                       ? pass.last_op_ns - pass.chunk_began_ns
                                       : 0;
        capture.submitted = true;
    } else if (options.mode != MODE_OBSERVE) {
        for (uint32_t index = 0; index < count; index++)
            replay_directly(&queue.held.ops[index], trace->stream);
    }
    drop_held(count);
}

/* In another context the ops could run on the wrong device, so they are lost with an error. */
SLOW_PATH static bool push_context(void) {
    CUresult result = real.cuCtxPushCurrent(queue.trace->context);
    if (result != CUDA_SUCCESS && (result = real.cuCtxPushCurrent(queue.trace->context))) {
        replay_fail(result, "cuCtxPushCurrent");
        drop_held(queue.held.count);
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
        Plan *chunk = first >= pass.chunk->first ? pass.chunk : trace_chunk_at(queue.trace, first);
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
    pass.chunk = chunk;
    pass.holds_chunk = pass.holds;
    pass.chunk_began_ns = 0;
}

static bool is_long(const Plan *chunk) {
    return chunk->end - chunk->first > LONG_CHUNK_OPS;
}

/* Asked when its first op comes, as the GPU may have gone idle since the chunk before. */
SLOW_PATH static void weigh_long_chunk(void) {
    if (options.policy != POLICY_MEASURED || options.mode == MODE_OBSERVE)
        return;
    pass.holds_chunk = policy_holds_long(&pass.chunk->hold_costs,
                                         gauge_backlog(queue.trace->stream), gauge_bytes_per_ns());
    pass.chunk_began_ns = now_ns();
}

static void complete_chunk(void) {
    Trace *trace = queue.trace;
    bool is_last = queue.position == trace->length;
    if (pass.chunk_began_ns)
        pass.last_op_ns = now_ns();
    if (!is_last || !trace->awaits_frees || lifetimes_now() == 0)
        submit_all(BY_PLAN);
    if (!is_last)
        enter_chunk(pass.chunk + 1);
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
    pass.studying = trace->described < trace->length || trace->gaps;
    enter_chunk(position ? trace_chunk_at(trace, position) : trace->chunks);
}

static void begin_pass(Trace *trace) {
    bool rests = trace->rest > 0;
    trace->rest -= rests;
    bool is_raced = options.policy == POLICY_MEASURED && options.mode != MODE_OBSERVE;
    pass.holds = !rests && may_hold_on(trace) && (!is_raced || wins_its_race(trace));
    follow(trace, 0);
}

static void end_pass(void) {
    Trace *trace = queue.trace;
    if (UNLIKELY(trace->gaps))
        trace_note_gap(trace, trace->length, now_ns() - pass.last_op_ns);
    submit_all(BY_PLAN);
    if (UNLIKELY(trace->gaps) && trace->described == trace->length)
        trace_pass_timed(trace);
    trace->exits = trace->rest = 0;
    predict_passed(trace);
    publish_totals();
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
    pass.holds &= !sibling->standing.stands_aside;
    follow(sibling, queue.position);
    submit_before(pass.holds_chunk ? pass.chunk->first : queue.position, BY_PLAN);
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
    capture.since = lifetimes_now();
    capture.ends++;
}

static void cut(Reason cause, const char *call) {
    publish_totals();
    if (recording.count > 0)
        report_cut(cause, call);
    end_trace();
}

/* --- An op --- */

static void count_op(const Token *token, bool held) {
    capture.ops++;
    if (token->kind != OP_KERNEL)
        tally(&totals.copies, 1);
    if (!held)
        report_ran(token->kernel);
}

/* A submission blocks, with the lock, once its stream is full. If that stream waits for a peer in
 * this same process, the peer's launch would never come. */
static void watch_for_peers(const Kernel *collective) {
    if (!capture.collective_context)
        capture.collective_context = collective->context;
    if (capture.collective_context != collective->context && !capture.has_peers) {
        capture.has_peers = true;
        capture.pauses++;
        report_inactive(REASON_COLLECTIVE, "several GPUs of this process wait for each other");
    }
}

SLOW_PATH static void refuse(const Launch *launch, CUstream stream, const char *call) {
    if (capture.pauses == 0)
        cut(launch->refusal, call);
    if (launch->refusal == REASON_COLLECTIVE)
        watch_for_peers(launch->token.kernel);
    if (capture.pauses == 0 || stream_runs(stream))
        count_op(&launch->token, false);
}

/* It lets go of the lock to meet a new kernel, so it comes before all else. */
static void identify_kernel(Launch *launch, CUcontext context) {
    Kernel *kernel = kernels_find(launch->handle, context);
    if (UNLIKELY(!kernel)) {
        lock_give(&queue.lock);
        kernel = kernel_meet(launch->handle, context);
        enter();
        kernel = kernel ? kernels_add(kernel) : NULL;
    }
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
        trace_note_gap(trace, queue.position, now_ns() - pass.last_op_ns);
    if (trace->described == queue.position)
        report_op(trace->id, trace->described++, op, site_here());
}

/* Takes the op that the trace predicts, and says whether it is held. */
static inline bool advance(const Launch *launch, uint64_t mark) {
    Plan *chunk = pass.chunk;
    if (UNLIKELY(is_long(chunk)) && pass.holds_chunk) {
        if (queue.position == chunk->first)
            weigh_long_chunk();
        if (held_room(&queue.held) == 0) {
            report_aside(REASON_LIMIT, "held ops");
            submit_all(BY_PLAN);
        }
    }

    bool holds = pass.holds_chunk;
    if (LIKELY(holds)) {
        const Op *op = held_add_launch(&queue.held, launch, mark);
        if (UNLIKELY(pass.studying))
            study(op);
    }
    if (++queue.position == pass.chunk->end)
        complete_chunk();
    if (UNLIKELY(pass.studying))
        pass.last_op_ns = now_ns();
    return holds && options.mode != MODE_OBSERVE;
}

static inline bool admit(Launch *launch, CUcontext context, CUstream stream, const char *call) {
    if (UNLIKELY(stream != recording.stream || context != recording.context)) {
        cut(REASON_OTHER_STREAM, call);
        capture.has_several_contexts |= recording.context && context != recording.context;
        recording.stream = stream;
        recording.context = context;
    }
    const Trace *trace = queue.trace;
    if (!trace || queue.position == trace->length ||
        !token_equal(&trace->tokens[queue.position], &launch->token))
        steer(&launch->token);

    uint64_t mark = lifetimes_now();
    predict_record(&launch->token, mark);
    bool held = queue.trace && advance(launch, mark);
    if (UNLIKELY(recording.count == recording.next_search))
        predict_search(queue.trace);

    count_op(&launch->token, held);
    return held;
}

/* --- Leaving the lock --- */

/* How many launches can follow that need nothing of admit() but its bookkeeping. */
static uint32_t count_quick_ops(void) {
    enum { MOST_QUICK_OPS = 256 };
    if (capture.pauses || atomic_load_explicit(&sites_wanted, memory_order_relaxed))
        return 0;
    uint32_t count = MIN(recording.next_search - recording.count - 1, MOST_QUICK_OPS);
    bool is_recording = recording.count > 0 && recording.count < MAX_RECORDED;
    if (!queue.trace)
        return is_recording && !capture.has_several_contexts ? count : 0;

    const Plan *chunk = pass.chunk;
    bool to_weigh = is_long(chunk) && queue.position == chunk->first;
    if (!pass.holds_chunk || pass.studying || to_weigh || options.mode == MODE_OBSERVE ||
        queue.position == chunk->end)
        return 0;
    return MIN(MIN(count, chunk->end - queue.position - 1), held_room(&queue.held));
}

/* The fuse stage may wait for its compiler, which it must not do under the lock. */
static void leave(void) {
    bool has_work = capture.submitted && capture.pauses == 0;
    capture.submitted = false;
    allow_quick_ops(count_quick_ops());
    publish_totals();
    watchdog_wake(queue.held.count > 0 || (queue.trace && pass.holds_chunk));
    lock_give(&queue.lock);
    if (has_work)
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

    enter();
    if (launch->token.kind == OP_KERNEL)
        identify_kernel(launch, context);
    bool held = false;
    if (UNLIKELY(launch->refusal || capture.pauses))
        refuse(launch, stream, call);
    else
        held = admit(launch, context, stream, call);
    leave();
    return held;
}

/* --- Everything else --- */

void capture_failed(void) {
    enter();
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
    enter();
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
    enter();
    cut(REASON_STREAM_QUERY, call);
    CUresult late_error = take_late_error();
    leave();
    return late_error;
}

Break capture_break(void) {
    enter();
    end_trace();
    Break found = {ops_issued() - capture.ops_at_break, take_late_error()};
    capture.ops_at_break = ops_issued();
    leave();
    return found;
}

void capture_submit(void) {
    enter();
    submit_all(BY_PLAN);
    leave();
}

void capture_pause(Reason cause, const char *call) {
    enter();
    if (cause == REASON_TEARDOWN)
        end_trace();
    else
        cut(cause, call);
    capture.pauses++;
    leave();
}

void capture_resume(void) {
    enter();
    capture.pauses--;
    capture.since = lifetimes_now();
    leave();
}

void capture_mark_step(void) {
    enter();
    cut(REASON_STEP_MARK, "tgshim_mark_step");
    tally(&totals.steps, 1);
    leave();
}

void capture_settings_changed(const void *handle) {
    enter();
    kernels_refresh_settings(handle);
    leave();
}

void capture_drop_plans(void) {
    enter();
    predict_forget();
    leave();
}

/* The fuse stage may wait for the device here, so the lock is let go. Being paused, the queue makes
 * no new trace meanwhile. */
void capture_forget_context(CUcontext context) {
    capture_drop_plans();
    fuse_forget(context);
    enter();
    kernels_forget();
    leave();
}

void capture_forget_code(const void *code) {
    enter();
    bool matters = kernels_depend_on(code);
    leave();
    if (matters)
        capture_forget_context(NULL);
}

/* Behind a backlog the ops could not start anyway, so a run is kept whole across the host's pause:
 * PyTorch takes milliseconds between clipping and the optimiser's step. */
static bool may_stay_held(void) {
    const Trace *trace = queue.trace;
    if (options.policy != POLICY_MEASURED || queue.position == trace->length ||
        !guards_fusable(&trace->tokens[queue.position - 1]) ||
        !guards_fusable(&trace->tokens[queue.position]) ||
        real.cuCtxPushCurrent(trace->context) != CUDA_SUCCESS)
        return false;
    bool backlog = gauge_backlog(trace->stream);
    real.cuCtxPopCurrent(&(CUcontext){NULL});
    return backlog;
}

/* With the fast path shut, the next op wakes the watchdog if it has parked. */
Activity capture_check_progress(void) {
    lock_take(&queue.lock);
    uint64_t turn = current_turn();
    bool progressed = turn != capture.turn_at_tick;
    capture.turn_at_tick = turn;
    bool holds = queue.held.count > 0 && options.mode != MODE_OBSERVE;
    if (!progressed && holds && !may_stay_held()) {
        report_aside(REASON_WATCHDOG, "");
        submit_all(BY_PLAN_AS_IT_IS);
    }
    holds |= capture.held_ops_gone != capture.held_at_tick;
    capture.held_at_tick = capture.held_ops_gone;
    if (!holds)
        allow_quick_ops(0);
    publish_totals();
    lock_give(&queue.lock);
    return holds ? ACTIVITY_HOLDING : progressed ? ACTIVITY_FORWARDING : ACTIVITY_NONE;
}

bool capture_finish(void) {
    if (!lock_take_within(&queue.lock, 2 * SECOND))
        return false;
    allow_quick_ops(0);
    submit_all(BY_PLAN_AS_IT_IS);
    queue.trace = NULL;
    capture.pauses++;
    predict_end(false);
    leave();
    return true;
}

uint64_t capture_turn(void) {
    lock_take(&queue.lock);
    uint64_t turn = current_turn();
    lock_give(&queue.lock);
    return turn;
}

uint64_t capture_held_ops(void) {
    lock_take(&queue.lock);
    uint64_t count = options.mode == MODE_OBSERVE ? 0 : queue.held.count;
    lock_give(&queue.lock);
    return count;
}
