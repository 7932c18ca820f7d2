#include "checks.h"

static int addend;
static void *arguments[] = {&pinned, &addend};

static CUDA_KERNEL_NODE_PARAMS adding(int value) {
    addend = value;
    return (CUDA_KERNEL_NODE_PARAMS){function("add"), 1, 1, 1, 1, 1, 1, .kernelParams = arguments};
}

struct chain {
    CUgraph graph;
    CUgraphExec executable;
    CUgraphNode kernel, set;
};

static CUDA_MEMSET_NODE_PARAMS setting(size_t rows) {
    return (CUDA_MEMSET_NODE_PARAMS){device, 64, 0, 4, 16, rows};
}

/* Adds one to the pinned word, then clears 64 bytes of the device's. */
static struct chain new_chain(void) {
    struct chain chain;
    CUDA_KERNEL_NODE_PARAMS kernel = adding(1);
    CUDA_MEMSET_NODE_PARAMS set = setting(1);
    OK(cuGraphCreate(&chain.graph, 0));
    OK(cuGraphAddKernelNode(&chain.kernel, chain.graph, NULL, 0, &kernel));
    OK(cuGraphAddMemsetNode(&chain.set, chain.graph, &chain.kernel, 1, &set, context));
    OK(cuGraphInstantiate(&chain.executable, chain.graph, 0));
    return chain;
}

CHECK(a_launch_in_flight_keeps_its_values) {
    struct chain chain = new_chain();
    CUDA_KERNEL_NODE_PARAMS changed = adding(100);
    OK(cuGraphLaunch(chain.executable, NULL));
    OK(cuGraphExecKernelNodeSetParams(chain.executable, chain.kernel, &changed));
    OK(cuGraphLaunch(chain.executable, NULL));
    OK(cuGraphExecDestroy(chain.executable));
    OK(cuCtxSynchronize());
    assert_int_equal(*pinned, 101);
}

CHECK(bad_updates_fail_and_change_nothing) {
    struct chain chain = new_chain(), other = new_chain();
    CUDA_KERNEL_NODE_PARAMS changed = adding(100), huge = changed;
    CUDA_MEMSET_NODE_PARAMS taller = setting(2);
    huge.blockDimX = 2048;
    FAILS(cuGraphExecKernelNodeSetParams(chain.executable, chain.kernel, &huge), INVALID_VALUE);
    FAILS(cuGraphExecKernelNodeSetParams(chain.executable, chain.set, &changed), INVALID_VALUE);
    FAILS(cuGraphExecKernelNodeSetParams(chain.executable, other.kernel, &changed), INVALID_VALUE);
    FAILS(cuGraphExecMemsetNodeSetParams(chain.executable, chain.set, &taller, context),
          INVALID_VALUE);
    OK(cuGraphDestroy(chain.graph));
    FAILS(cuGraphExecKernelNodeSetParams(chain.executable, chain.kernel, &changed), INVALID_VALUE);
    OK(cuGraphLaunch(chain.executable, NULL));
    OK(cuCtxSynchronize());
    assert_int_equal(*pinned, 1);
}

CHECK(a_whole_update_needs_the_same_topology) {
    struct chain chain = new_chain(), other = new_chain();
    CUDA_KERNEL_NODE_PARAMS changed = adding(7);
    CUgraphExecUpdateResultInfo info;
    CUgraphNode extra;
    OK(cuGraphKernelNodeSetParams(other.kernel, &changed));
    OK(cuGraphExecUpdate(chain.executable, other.graph, &info));
    OK(cuGraphAddEmptyNode(&extra, other.graph, NULL, 0));
    FAILS(cuGraphExecUpdate(chain.executable, other.graph, &info), GRAPH_EXEC_UPDATE_FAILURE);
    OK(cuGraphLaunch(chain.executable, NULL));
    OK(cuCtxSynchronize());
    assert_int_equal(*pinned, 7);
}

CHECK(a_missing_edge_shows) {
    CUgraph graph;
    CUgraphExec executable;
    CUgraphNode first, second;
    CUDA_KERNEL_NODE_PARAMS kernel = adding(1);
    CUDA_MEMSET_NODE_PARAMS clear = {ADDRESS(pinned), 0, 0, 4, 1, 1};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode(&first, graph, NULL, 0, &kernel));
    OK(cuGraphAddMemsetNode(&second, graph, NULL, 0, &clear, context));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphLaunch(executable, NULL));
    OK(cuCtxSynchronize());
    assert_int_equal(*pinned, 1);
}

CHECK(a_graph_faults_on_freed_memory) {
    struct chain chain = new_chain();
    OK(cuMemFree(device));
    OK(cuGraphLaunch(chain.executable, NULL));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

CHECK(counters_tell_graphs_from_direct_ops) {
    static const struct {
        const char *name;
        uint64_t growth;
    } expected[] = {{"ops", 5},
                    {"submissions", 3},
                    {"graph_ops", 4},
                    {"node_updates", 1},
                    {"bytes", 2 * (8 + 64) + 2 * 100}};
    enum { COUNTERS = sizeof expected / sizeof *expected };
    uint64_t before[COUNTERS];
    for (int index = 0; index < COUNTERS; index++)
        before[index] = tgsim_counter(expected[index].name);
    struct chain chain = new_chain();
    CUDA_KERNEL_NODE_PARAMS changed = adding(2);
    OK(cuGraphLaunch(chain.executable, NULL));
    OK(cuGraphExecKernelNodeSetParams(chain.executable, chain.kernel, &changed));
    OK(cuGraphLaunch(chain.executable, NULL));
    OK(cuMemcpyDtoD(device + 512, device, 100));
    OK(cuCtxSynchronize());
    for (int index = 0; index < COUNTERS; index++)
        assert_int_equal(tgsim_counter(expected[index].name) - before[index],
                         expected[index].growth);
}

static void make_wait(CUstream waiter, CUstream other) {
    CUevent event;
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, other));
    OK(cuStreamWaitEvent(waiter, event, 0));
}

static CUresult capture_a_fork(CUgraph *graph, bool join) {
    CUstream origin = new_stream(0), side = new_stream(0);
    OK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(add(origin, ADDRESS(pinned), 5));
    make_wait(side, origin);
    OK(launch("copy", side, ADDRESS(pinned + 1), ADDRESS(pinned)));
    if (join)
        make_wait(origin, side);
    return cuStreamEndCapture(origin, graph);
}

CHECK(a_capture_follows_events_and_runs_nothing) {
    CUgraph graph;
    CUgraphExec executable;
    FAILS(capture_a_fork(&graph, false), STREAM_CAPTURE_UNJOINED);
    OK(capture_a_fork(&graph, true));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphLaunch(executable, NULL));
    OK(cuCtxSynchronize());
    assert_int_equal(pinned[1], 5);
}

CHECK(forbidden_calls_invalidate_a_capture) {
    CUstream stream = new_stream(0);
    CUgraph graph;
    FAILS(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), STREAM_CAPTURE_UNSUPPORTED);

    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(cuMemAlloc(&device, 4), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(add(stream, device, 1), STREAM_CAPTURE_INVALIDATED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuMemAlloc(&device, 4));
    FAILS(add(NULL, device, 1), STREAM_CAPTURE_IMPLICIT);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}

int check_graphs(void) {
    const struct CMUnitTest graphs[] = {
        IN_CONTEXT(a_launch_in_flight_keeps_its_values),
        IN_CONTEXT(bad_updates_fail_and_change_nothing),
        IN_CONTEXT(a_whole_update_needs_the_same_topology),
        IN_CONTEXT(a_missing_edge_shows),
        IN_CONTEXT(a_graph_faults_on_freed_memory),
        IN_CONTEXT(counters_tell_graphs_from_direct_ops),
        IN_CONTEXT(a_capture_follows_events_and_runs_nothing),
        IN_CONTEXT(forbidden_calls_invalidate_a_capture),
    };
    return cmocka_run_group_tests(graphs, NULL, NULL);
}
