#include "capture.h"
#include "context.h"
#include "event.h"
#include "graph.h"
#include "stream.h"

struct capture {
    uint64_t id;
    CUgraph graph;
    CUstream origin;
    CUstreamCaptureMode mode;
    uint64_t thread;
    bool invalidated;
    struct capture *next;
};

static struct capture *captures;

static CUresult invalidate(struct capture *capture, CUresult error) {
    capture->invalidated = true;
    return error;
}

static struct capture *find(uint64_t id) {
    struct capture *capture = captures;
    while (capture && capture->id != id)
        capture = capture->next;
    return capture;
}

static bool contains(const struct frontier *frontier, CUgraphNode node) {
    for (size_t index = 0; index < frontier->count; index++)
        if (frontier->nodes[index] == node)
            return true;
    return false;
}

static void extend(struct frontier *frontier, const CUgraphNode *nodes, size_t count) {
    frontier->nodes = resize(frontier->nodes, (frontier->count + count) * sizeof(CUgraphNode));
    for (size_t index = 0; index < count; index++)
        if (!contains(frontier, nodes[index]))
            frontier->nodes[frontier->count++] = nodes[index];
}

/* The capture, if any, that work on this stream would implicitly have to wait for. */
static struct capture *implied_capture(CUstream stream) {
    if (!captures || stream != stream->context->legacy_stream)
        return NULL;
    EACH_HANDLE(CUstream, other, &streams) {
        if (other->capture && other->context == stream->context &&
            !(other->flags & CU_STREAM_NON_BLOCKING))
            return other->capture;
    }
    return NULL;
}

CUresult capture_check_use(CUstream stream) {
    REQUIRE(!stream->capture || !stream->capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    struct capture *implied = implied_capture(stream);
    return implied ? invalidate(implied, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) : CUDA_SUCCESS;
}

CUresult capture_forbid_on(CUstream stream) {
    return stream->capture ? invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                           : CUDA_SUCCESS;
}

CUresult capture_forbid_in(CUcontext context) {
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (capture->origin->context == context)
            result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult capture_forbid_event(CUevent event) {
    if (!event->capture_id)
        return CUDA_SUCCESS;
    struct capture *capture = find(event->capture_id);
    return capture ? invalidate(capture, CUDA_ERROR_CAPTURED_EVENT) : CUDA_ERROR_INVALID_VALUE;
}

CUresult capture_forbid_unsafe_call(void) {
    CUstreamCaptureMode mode = this_thread.capture_mode;
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next) {
        bool forbids = capture->thread == this_thread.id
                           ? mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
                                 capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                           : mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                 capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (forbids)
            result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return result;
}

CUresult capture_add(CUstream stream, const struct op *draft) {
    struct frontier *frontier = &stream->frontier;
    CUgraphNode node;
    TRY(graph_add(&node, stream->capture->graph, frontier->nodes, frontier->count, draft));
    frontier->count = 0;
    extend(frontier, &node, 1);
    return CUDA_SUCCESS;
}

void capture_record(CUstream stream, CUevent event) {
    event->capture_id = stream->capture->id;
    event->frontier.count = 0;
    extend(&event->frontier, stream->frontier.nodes, stream->frontier.count);
}

CUresult capture_wait(CUstream stream, CUevent event) {
    if (!event->capture_id)
        return event->mark.stream ? invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
                                  : CUDA_SUCCESS;
    struct capture *capture = find(event->capture_id);
    REQUIRE(capture, INVALID_VALUE);
    if (stream == stream->context->legacy_stream)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != capture)
        return invalidate(stream->capture, invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    stream->capture = capture;
    extend(&stream->frontier, event->frontier.nodes, event->frontier.count);
    return CUDA_SUCCESS;
}

static void leave(CUstream stream) {
    free(stream->frontier.nodes);
    stream->frontier = (struct frontier){0};
    stream->capture = NULL;
}

static CUgraph finish(struct capture *capture) {
    EACH_HANDLE(CUstream, stream, &streams) {
        if (stream->capture == capture)
            leave(stream);
    }
    struct capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    CUgraph graph = capture->graph;
    free(capture);
    return graph;
}

void capture_abandon(CUstream stream) {
    if (stream->capture && stream->capture->origin == stream)
        graph_destroy(finish(stream->capture));
    leave(stream);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER(NEEDS_INIT);
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    TRY(stream_open(&stream));
    REQUIRE(stream != stream->context->legacy_stream, STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, ILLEGAL_STATE);
    stream->capture = allocate(sizeof *stream->capture);
    *stream->capture = (struct capture){
        .id = unique_id(),
        .graph = graph_new(),
        .origin = stream,
        .mode = mode,
        .thread = this_thread.id,
        .next = captures,
    };
    captures = stream->capture;
    return CUDA_SUCCESS;
}

static CUresult check_complete(const struct capture *capture) {
    REQUIRE(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == this_thread.id,
            STREAM_CAPTURE_WRONG_THREAD);
    REQUIRE(!capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    for (size_t index = 0; index < capture->graph->count; index++) {
        CUgraphNode node = capture->graph->nodes[index];
        REQUIRE(node->dependent_count || contains(&capture->origin->frontier, node),
                STREAM_CAPTURE_UNJOINED);
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER(NEEDS_INIT);
    TRY(stream_find(&stream));
    struct capture *capture = stream->capture;
    REQUIRE(capture, ILLEGAL_STATE);
    if (capture->origin != stream)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    CUresult result = check_complete(capture);
    CUgraph captured = finish(capture);
    if (graph)
        *graph = result == CUDA_SUCCESS ? captured : NULL;
    if (!graph || !*graph)
        graph_destroy(captured);
    return result;
}

static CUresult get_status(CUstream *stream, CUstreamCaptureStatus *status) {
    REQUIRE(status, INVALID_VALUE);
    TRY(stream_find(stream));
    REQUIRE(!implied_capture(*stream), STREAM_CAPTURE_IMPLICIT);
    const struct capture *capture = (*stream)->capture;
    *status = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER(NEEDS_INIT);
    return get_status(&stream, status);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *graph, const CUgraphNode **dependencies,
                                const CUgraphEdgeData **edges, size_t *count) {
    ENTER(NEEDS_INIT);
    TRY(get_status(&stream, status));
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    static const CUgraphEdgeData plain_edges[256];
    if (edges && stream->frontier.count > COUNT_OF(plain_edges))
        stop("a captured stream has more than %zu dependencies", COUNT_OF(plain_edges));
    if (id)
        *id = stream->capture->id;
    if (graph)
        *graph = stream->capture->graph;
    if (dependencies)
        *dependencies = stream->frontier.nodes;
    if (edges)
        *edges = plain_edges;
    if (count)
        *count = stream->frontier.count;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER(NEEDS_INIT);
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    CUstreamCaptureMode previous = this_thread.capture_mode;
    this_thread.capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
