#include "event.h"
#include "capture.h"
#include "context.h"
#include "memory.h"
#include "stream.h"

#include <sys/mman.h>
#include <unistd.h>

/* What processes that share an event both see. */
struct shared_event {
    uint64_t recorded, completed;
};

static struct handles events = {.object_size = sizeof(struct CUevent_st)};

CUresult event_check(CUevent event) {
    REQUIRE(handle_valid(&events, event), INVALID_HANDLE);
    return CUDA_SUCCESS;
}

/* A shared page stays mapped, since queued ops may still point into it. */
static void destroy(CUevent event) {
    if (event->shared)
        close(event->file);
    free(event->frontier.nodes);
    handle_free(&events, event);
}

void events_release(CUcontext context) {
    EACH_HANDLE(CUevent, event, &events) {
        if (event->context == context)
            destroy(event);
    }
}

static CUevent create(unsigned flags, int file) {
    CUevent event = handle_new(&events);
    event->context = context_current();
    event->flags = flags;
    event->file = file;
    if (file >= 0)
        event->shared = shared_file_map(file, NULL, sizeof *event->shared);
    return event;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    bool shared = flags & CU_EVENT_INTERPROCESS;
    REQUIRE(event && flags < 2 * CU_EVENT_INTERPROCESS, INVALID_VALUE);
    REQUIRE(!shared || flags & CU_EVENT_DISABLE_TIMING, INVALID_VALUE);
    *event = create(flags, shared ? shared_file_new(sizeof(struct shared_event)) : -1);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(NEEDS_INIT);
    TRY(event_check(event));
    destroy(event);
    return CUDA_SUCCESS;
}

CUresult cuIpcGetEventHandle(CUipcEventHandle *handle, CUevent event) {
    ENTER(NEEDS_CONTEXT);
    TRY(event_check(event));
    REQUIRE(handle && event->shared, INVALID_VALUE);
    shared_file_name(event->file, handle->reserved);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenEventHandle(CUevent *event, CUipcEventHandle handle) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(event, INVALID_VALUE);
    int file;
    TRY(shared_file_open(handle.reserved, &file));
    *event = create(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING, file);
    return CUDA_SUCCESS;
}

/* An op on the count of completed records, with the count of all records as its value. */
static struct op shared_op(enum op_kind kind, struct shared_event *shared) {
    uint64_t recorded =
        __atomic_add_fetch(&shared->recorded, kind == OP_WRITE_VALUE, __ATOMIC_ACQ_REL);
    return (struct op){.kind = kind,
                       .value = {(uintptr_t)&shared->completed, recorded, sizeof recorded,
                                 CU_STREAM_WAIT_VALUE_GEQ}};
}

void event_record(CUevent event, CUstream stream) {
    if (stream->capture) {
        capture_record(stream, event);
        return;
    }
    event->capture_id = 0;
    queue_join_implicitly(stream);
    if (event->shared) {
        struct op write = shared_op(OP_WRITE_VALUE, event->shared);
        queue_add(stream, op_keep(&write), (struct origin){0});
    }
    if (stream->head) {
        struct op record = {.kind = OP_RECORD, .event = event};
        event->mark = queue_add(stream, op_keep(&record), (struct origin){0});
    } else {
        event->mark = queue_end(stream);
        event->time_ns = now_ns();
    }
}

void event_complete(CUevent event, uint64_t ticket) {
    if (event->mark.ticket == ticket) /* else it was recorded again, or destroyed */
        event->time_ns = now_ns();
}

void event_make_wait(CUevent event, CUstream stream) {
    queue_join_implicitly(stream);
    queue_add_wait(stream, event->mark);
    if (event->shared) {
        struct op wait = shared_op(OP_WAIT_VALUE, event->shared);
        queue_add(stream, op_keep(&wait), (struct origin){0});
    }
}

static CUresult record(CUevent event, CUstream stream, unsigned flags) {
    TRY(event_check(event));
    TRY(stream_open(&stream));
    REQUIRE(event->context == stream->context, INVALID_HANDLE);
    REQUIRE(flags <= CU_EVENT_RECORD_EXTERNAL, INVALID_VALUE);
    if (flags == CU_EVENT_RECORD_EXTERNAL) {
        REQUIRE(stream->capture, ILLEGAL_STATE);
        return capture_add(stream, &(struct op){.kind = OP_RECORD, .event = event});
    }
    event_record(event, stream);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(NEEDS_INIT);
    return record(event, stream, 0);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    ENTER(NEEDS_INIT);
    return record(event, stream, flags);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(NEEDS_INIT);
    TRY(event_check(event));
    TRY(stream_open(&stream));
    REQUIRE(flags <= CU_EVENT_WAIT_EXTERNAL, INVALID_VALUE);
    if (flags == CU_EVENT_WAIT_EXTERNAL) {
        REQUIRE(stream->capture, ILLEGAL_STATE);
        return capture_add(stream, &(struct op){.kind = OP_WAIT_EVENT, .event = event});
    }
    if (stream->capture || event->capture_id)
        return capture_wait(stream, event);
    event_make_wait(event, stream);
    return CUDA_SUCCESS;
}

static CUresult check_observable(CUevent event) {
    TRY(event_check(event));
    TRY(capture_forbid_event(event));
    return event->context->fault;
}

CUresult cuEventQuery(CUevent event) {
    ENTER(NEEDS_INIT);
    TRY(check_observable(event));
    TRY(capture_forbid_unsafe_call());
    REQUIRE(mark_poll(event->mark), NOT_READY);
    REQUIRE(!event->shared || __atomic_load_n(&event->shared->completed, __ATOMIC_ACQUIRE) >=
                                  __atomic_load_n(&event->shared->recorded, __ATOMIC_ACQUIRE),
            NOT_READY);
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(NEEDS_INIT);
    TRY(check_observable(event));
    TRY(capture_forbid_unsafe_call());
    CUcontext context = event->context;
    mark_wait(event->mark);
    if (event->shared && !context->fault) {
        struct op wait = shared_op(OP_WAIT_VALUE, event->shared);
        value_run(&wait);
    }
    return context->fault;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_INIT);
    REQUIRE(milliseconds, INVALID_VALUE);
    TRY(check_observable(start));
    TRY(check_observable(end));
    REQUIRE(start->mark.stream && end->mark.stream && start->context == end->context &&
                !((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING),
            INVALID_HANDLE);
    REQUIRE(mark_poll(start->mark) && mark_poll(end->mark), NOT_READY);
    *milliseconds = (float)(int64_t)(end->time_ns - start->time_ns) / 1e6F;
    return CUDA_SUCCESS;
}
