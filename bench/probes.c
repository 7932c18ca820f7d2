/* Asks a driver what its documents leave open. Each probe is a process of its own, so that a crash
 * or a hang costs one answer, and prints lines of JSON.
 *
 *     probes NAME
 */
#include <stdio.h>
#include <string.h>

#include "device.h"

enum { REPEATS = 21, MOST_NODES = 1024 };

typedef struct {
    CUdeviceptr counter;
    unsigned amount;
    void *arguments[2];
    CUDA_KERNEL_NODE_PARAMS params;
    CUgraphNode nodes[MOST_NODES];
    CUgraphExec executable;
    int count;
} Chain;

static Chain *chain_prepare(const char *kernel, int count) {
    static Chain chain;
    chain = (Chain){.counter = counter_create(), .amount = 1, .count = count};
    chain.arguments[0] = &chain.counter;
    chain.arguments[1] = &chain.amount;
    chain.params = one_thread(device_kernel(kernel), chain.arguments);
    return &chain;
}

static void build(Chain *chain) {
    chain->executable = chain_instantiate(chain_create(&chain->params, chain->nodes, chain->count));
}

static void relaunch(Chain *chain) {
    CHECK(cuGraphLaunch(chain->executable, NULL));
}

static void launch_each(Chain *chain) {
    for (int node = 0; node < chain->count; node++)
        launch(&chain->params, NULL);
}

static void patch_first(Chain *chain) {
    chain->amount++;
    CHECK(cuGraphExecKernelNodeSetParams(chain->executable, chain->nodes[0], &chain->params));
}

static void patch_one_and_relaunch(Chain *chain) {
    patch_first(chain);
    relaunch(chain);
}

static void patch_all_and_relaunch(Chain *chain) {
    chain->amount++;
    for (int node = 0; node < chain->count; node++)
        CHECK(
            cuGraphExecKernelNodeSetParams(chain->executable, chain->nodes[node], &chain->params));
    relaunch(chain);
}

/* The time in the calls, and the time until the device is idle again. */
static void print_cost(const char *what, void (*action)(Chain *), Chain *chain) {
    double host[REPEATS];
    double done[REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double began = now_us();
        action(chain);
        host[repeat] = now_us() - began;
        CHECK(cuCtxSynchronize());
        done[repeat] = now_us() - began;
    }
    printf("{\"what\": \"%s\", \"nodes\": %d, \"host_us\": %.2f, \"done_us\": %.2f}\n", what,
           chain->count, median(host, REPEATS), median(done, REPEATS));
}

static void probe_costs(void) {
    for (int count = 1; count <= MOST_NODES; count *= 4) {
        Chain *chain = chain_prepare("add", count);
        print_cost("direct launches", launch_each, chain);
        print_cost("build and instantiate", build, chain);
        print_cost("relaunch", relaunch, chain);
        print_cost("patch one node, relaunch", patch_one_and_relaunch, chain);
        print_cost("patch every node, relaunch", patch_all_and_relaunch, chain);
    }
}

static double free_bytes(void) {
    size_t available;
    size_t total;
    CHECK(cuCtxSynchronize());
    CHECK(cuMemGetInfo(&available, &total));
    return (double)available;
}

/* The driver takes memory in large pieces, so only an average over many graphs shows anything. */
static void probe_node_memory(void) {
    enum { NODES = 16384 };
    for (int count = 4; count <= MOST_NODES; count *= 16) {
        Chain *chain = chain_prepare("add", count);
        double before = free_bytes();
        for (int built = 0; built < NODES; built += count) {
            build(chain);
            relaunch(chain);
        }
        printf("{\"nodes_a_graph\": %d, \"bytes_a_node\": %.0f}\n", count,
               (before - free_bytes()) / NODES);
    }
}

/* A call that blocks takes about as long as the graph runs. */
static void probe_running_graph(void) {
    enum { BUSY_US = 20000 };
    Chain *chain = chain_prepare("churn", 4);
    double run_us = 0;
    for (chain->amount = 512; run_us < BUSY_US && chain->amount < 1U << 30;) {
        chain->amount *= 2;
        build(chain);
        double began = now_us();
        relaunch(chain);
        CHECK(cuCtxSynchronize());
        run_us = now_us() - began;
    }
    for (int queued = 0; queued < 4; queued++) {
        double began = now_us();
        patch_first(chain);
        double patched = now_us();
        relaunch(chain);
        printf("{\"graph_runs_us\": %.0f, \"launches_ahead\": %d, \"patch_us\": %.1f, "
               "\"relaunch_us\": %.1f}\n",
               run_us, queued, patched - began, now_us() - patched);
    }
    CHECK(cuCtxSynchronize());
}

/* Runs one node that adds `*amount` times `scale`, then patches it while that launch is pending. */
static void print_node_works(Chain *chain, unsigned *amount, unsigned scale) {
    relaunch(chain);
    unsigned first = *amount;
    *amount += 100;
    CHECK(cuGraphExecKernelNodeSetParams(chain->executable, chain->nodes[0], &chain->params));
    relaunch(chain);
    unsigned expected = (first + *amount) * scale;
    unsigned found = counter_read(chain->counter);
    printf("{\"works\": %s, \"expected\": %u, \"found\": %u}\n",
           found == expected ? "true" : "false", expected, found);
}

static void probe_cluster_node(void) {
    enum { BLOCKS = 4, CLUSTER = 2 };
    Chain *chain = chain_prepare("add_times_cluster", 1);
    chain->params.gridDimX = BLOCKS;
    CUgraph graph = chain_create(&chain->params, chain->nodes, 1);
    CUlaunchAttributeValue value = {.clusterDim = {CLUSTER, 1, 1}};
    CHECK(cuGraphKernelNodeSetAttribute(chain->nodes[0], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                        &value));
    chain->executable = chain_instantiate(graph);
    print_node_works(chain, &chain->amount, BLOCKS * CLUSTER);
}

static void probe_wide_arguments(void) {
    static unsigned wide[2000] = {[1999] = 7};
    Chain *chain = chain_prepare("add_last", 1);
    chain->arguments[1] = wide;
    build(chain);
    print_node_works(chain, &wide[1999], 1);
}

static void probe_short_extra(void) {
    Chain *chain = chain_prepare("add_padded", 1);
    struct {
        CUdeviceptr counter;
        unsigned amount;
    } buffer = {chain->counter, 7};
    size_t size = sizeof buffer;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    chain->params.kernelParams = NULL;
    chain->params.extra = extra;
    build(chain);
    print_node_works(chain, &buffer.amount, 1);
}

/* A graph on the legacy stream must wait for a blocking stream, as a launch there does. */
static void probe_legacy_stream(void) {
    Chain *chain = chain_prepare("add", 1);
    build(chain);
    CUstream blocking;
    CHECK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    CUdeviceptr scratch = counter_create();
    unsigned rounds = 200000;
    void *arguments[] = {&scratch, &rounds};
    CUDA_KERNEL_NODE_PARAMS slow = one_thread(device_kernel("churn"), arguments);
    launch(&slow, blocking);
    CHECK(cuMemsetD32Async(chain->counter, 0, 1, blocking));
    print_node_works(chain, &chain->amount, 1);
}

static const struct {
    const char *name;
    void (*run)(void);
} probes[] = {
    {"costs", probe_costs},
    {"node_memory", probe_node_memory},
    {"running_graph", probe_running_graph},
    {"cluster_node", probe_cluster_node},
    {"wide_arguments", probe_wide_arguments},
    {"short_extra", probe_short_extra},
    {"legacy_stream", probe_legacy_stream},
};

int main(int argc, char **argv) {
    setlinebuf(stdout);
    for (size_t index = 0; argc == 2 && index < sizeof probes / sizeof *probes; index++) {
        if (strcmp(argv[1], probes[index].name) == 0) {
            device_open();
            probes[index].run();
            return 0;
        }
    }
    fputs("usage: probes NAME\n", stderr);
    return 2;
}
