/* The program's own graphs hold exactly the ops that it captured, however hot those are. */
#include "case.h"

static CUstream captured;

static CUgraphExec end_capture(CUstream origin, size_t expected_nodes) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    size_t nodes = 0;
    CHECK(cuStreamEndCapture(origin, &graph));
    CHECK(cuGraphGetNodes(graph, NULL, &nodes));
    EXPECT(nodes == expected_nodes);
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cuGraphDestroy(graph));
    return executable;
}

static CUgraphExec own_graph;

static void launch_own_graph(void) {
    CHECK(cuGraphLaunch(own_graph, stream));
}

CASE(capture_of_a_hot_step) {
    start();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUstreamCaptureMode modes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_RELAXED,
                                   CU_STREAM_CAPTURE_MODE_THREAD_LOCAL};
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        hold();
        CHECK(cuStreamBeginCapture(stream, modes[mode]));
        for (unsigned launch = 0; launch < 200; launch++) {
            advance(1);
            EXPECT_NONE_HELD();
        }
        own_graph = end_capture(stream, 200);
        print_device(data);
        interrupt_with_cut(launch_own_graph);
    }
}

/* The hot stream never begins a capture: an event draws it into one. */
CASE(hot_stream_joins_a_capture) {
    start();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    captured = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    hold();
    CHECK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuEventRecord(event, captured));
    CHECK(cuStreamWaitEvent(stream, event, 0));
    advance(6);
    CHECK(cuEventRecord(event, stream));
    CHECK(cuStreamWaitEvent(captured, event, 0));
    own_graph = end_capture(captured, 6);
    interrupt_with_cut(launch_own_graph);
}

static void begin_capture(void) {
    CHECK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    launch_mix(device.mix, captured, (Mix){data, spare, COUNT, .salt = 0});
}

static void launch_beside_a_capture(void) {
    advance(100);
    EXPECT_NONE_HELD();
}

CASE(capture_on_one_thread_while_another_launches) {
    start();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    captured = new_stream(CU_STREAM_NON_BLOCKING);
    hold();
    CHECK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    on_another_thread(launch_beside_a_capture);
    launch_mix(device.mix, captured, (Mix){data, spare, COUNT, .salt = 0});
    own_graph = end_capture(captured, 1);
    interrupt_with_cut(launch_own_graph);

    hold();
    on_another_thread(begin_capture);
    launch_beside_a_capture();
    own_graph = end_capture(captured, 1);
    interrupt_with_cut(launch_own_graph);
}

/* However a capture ends, the shim starts again; and a failed call neither begins nor ends one. */
CASE(captures_that_fail) {
    start();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    captured = new_stream(CU_STREAM_NON_BLOCKING);
    CUgraph graph = NULL;
    hold();
    EXPECT(cuStreamBeginCapture(CU_STREAM_LEGACY, CU_STREAM_CAPTURE_MODE_GLOBAL) != CUDA_SUCCESS);
    hold();
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT(cuStreamEndCapture(captured, &graph) != CUDA_SUCCESS);
    step_head();
    EXPECT_NONE_HELD();
    EXPECT(cuStreamSynchronize(stream) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT(cuStreamEndCapture(stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    hold();
    print_device(data);
}

CASE(two_captures_at_once) {
    start();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    captured = new_stream(CU_STREAM_NON_BLOCKING);
    hold();
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    begin_capture();
    end_capture(captured, 1);
    step_head();
    EXPECT_NONE_HELD();
    own_graph = end_capture(stream, 2);
    interrupt_with_cut(launch_own_graph);
}
