#include "replay.h"

#include "driver/memory.h"
#include "driver/real.h"
#include "report/events.h"

#include <stdlib.h>
#include <string.h>

/* The driver does not say what a graph takes, so a node is charged its arguments and an estimate.
 */
enum { GRAPH_BUDGET = 32 << 20, NODE_BYTES = 2048 };

static uint64_t graph_bytes;
static CUresult late_error;

static CUresult launch(const Op *op, CUstream stream) {
    CUresult result = op_launch(op, stream);
    if (LIKELY(result == CUDA_SUCCESS)) {
        report_ran(op->token.kernel);
        tally(&totals.ops_after, 1);
        tally(&totals.submissions, 1);
    }
    return result;
}

bool replay_try(const Op *op, CUstream stream) {
    return launch(op, stream) == CUDA_SUCCESS;
}

void replay_fail(CUresult error, const char *what) {
    if (late_error == CUDA_SUCCESS) {
        late_error = error;
        report_aside(REASON_LATE_ERROR, what);
    }
}

/* A launch that failed enqueued nothing, and its want of memory may have been the shim's doing. */
void replay_directly(const Op *op, CUstream stream) {
    CUresult result = launch(op, stream);
    if (UNLIKELY(result == CUDA_ERROR_OUT_OF_MEMORY))
        result = launch(op, stream);
    if (UNLIKELY(result != CUDA_SUCCESS))
        replay_fail(result, op_name(op));
}

CUresult replay_take_error(void) {
    CUresult error = late_error;
    late_error = CUDA_SUCCESS;
    return error;
}

static CUDA_KERNEL_NODE_PARAMS kernel_node(const Op *op, void **parameters) {
    const Token *token = &op->token;
    op_parameters(op, parameters);
    return (CUDA_KERNEL_NODE_PARAMS){
        .func = token->kernel->function,
        .gridDimX = op->grid[0],
        .gridDimY = op->grid[1],
        .gridDimZ = op->grid[2],
        .blockDimX = token->block[0],
        .blockDimY = token->block[1],
        .blockDimZ = token->block[2],
        .sharedMemBytes = token->shared_bytes,
        .kernelParams = parameters,
    };
}

static CUDA_MEMCPY3D copy_node(const Op *op) {
    const CopyArguments *copy = (const void *)op->arguments;
    return (CUDA_MEMCPY3D){
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .srcDevice = copy->source,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = copy->destination,
        .WidthInBytes = copy->bytes,
        .Height = 1,
        .Depth = 1,
    };
}

static CUDA_MEMSET_NODE_PARAMS memset_node(const Op *op) {
    const MemsetArguments *set = (const void *)op->arguments;
    return (CUDA_MEMSET_NODE_PARAMS){
        .dst = set->destination,
        .value = (unsigned)set->value,
        .elementSize = op->token.settings,
        .width = set->count,
        .height = 1,
    };
}

static CUresult add_node(Graph *graph, Node *node) {
    const Op *op = &node->op;
    size_t edges = node > graph->nodes;
    const CUgraphNode *before = edges ? &node[-1].handle : NULL;
    if (op->token.kind == OP_COPY) {
        CUDA_MEMCPY3D copy = copy_node(op);
        return real.cuGraphAddMemcpyNode(&node->handle, graph->graph, before, edges, &copy,
                                         graph->context);
    }
    if (op->token.kind == OP_MEMSET) {
        CUDA_MEMSET_NODE_PARAMS set = memset_node(op);
        return real.cuGraphAddMemsetNode(&node->handle, graph->graph, before, edges, &set,
                                         graph->context);
    }

    void *parameters[KERNEL_MAX_PARAMETERS];
    CUDA_KERNEL_NODE_PARAMS kernel = kernel_node(op, parameters);
    CUresult result =
        real.cuGraphAddKernelNode(&node->handle, graph->graph, before, edges, &kernel);
    CUlaunchAttribute attributes[OP_MAX_ATTRIBUTES];
    unsigned count = op_attributes(op, attributes);
    for (unsigned index = 0; index < count && result == CUDA_SUCCESS; index++)
        result = real.cuGraphKernelNodeSetAttribute(node->handle, attributes[index].id,
                                                    &attributes[index].value);
    return result;
}

/* The nodes' arguments follow them in the same allocation. */
static Graph *copy_ops(OpList list, CUcontext context, Reason *refusal) {
    size_t header = align_up(sizeof(Graph) + list.count * sizeof(Node), 16);
    size_t arguments = 0;
    for (uint32_t index = 0; index < list.count; index++)
        arguments += align_up(list.ops[index]->size, 16);
    uint64_t device_bytes = arguments + (uint64_t)list.count * NODE_BYTES;
    *refusal = REASON_LIMIT;
    if (graph_bytes + device_bytes > GRAPH_BUDGET)
        return NULL;
    *refusal = REASON_NO_MEMORY;
    Graph *graph = malloc(header + arguments);
    if (!graph)
        return NULL;

    *graph = (Graph){.context = context,
                     .count = list.count,
                     .device_bytes = device_bytes,
                     .memory_generation = memory_generation()};
    graph_bytes += device_bytes;
    uint8_t *space = (uint8_t *)graph + header;
    for (uint32_t index = 0; index < list.count; index++) {
        const Op *op = list.ops[index];
        graph->nodes[index] = (Node){.op = *op};
        graph->nodes[index].op.arguments = memcpy(space, op->arguments, op->size);
        space += align_up(op->size, 16);
    }
    return graph;
}

Graph *replay_build(OpList list, CUcontext context, Reason *refusal) {
    Graph *graph = copy_ops(list, context, refusal);
    if (!graph)
        return NULL;
    CUresult result = real.cuGraphCreate(&graph->graph, 0);
    if (result != CUDA_SUCCESS)
        graph->graph = NULL;
    for (uint32_t index = 0; index < list.count && result == CUDA_SUCCESS; index++)
        result = add_node(graph, &graph->nodes[index]);
    CUgraphExec executable = NULL;
    if (result == CUDA_SUCCESS)
        result = real.cuGraphInstantiateWithFlags(&executable, graph->graph, 0);
    if (result != CUDA_SUCCESS) {
        *refusal = REASON_GRAPH_REJECTED;
        replay_destroy(graph);
        return NULL;
    }
    graph->executable = executable;
    tally(&totals.graphs_built, 1);
    return graph;
}

bool replay_patch(Graph *graph, Node *node, const Op *op) {
    memcpy(node->op.grid, op->grid, sizeof op->grid);
    memcpy(node->op.arguments, op->arguments, op->size);
    tally(&totals.node_updates, 1);
    if (op->token.kind == OP_COPY) {
        CUDA_MEMCPY3D copy = copy_node(op);
        return real.cuGraphExecMemcpyNodeSetParams(graph->executable, node->handle, &copy,
                                                   graph->context) == CUDA_SUCCESS;
    }
    if (op->token.kind == OP_MEMSET) {
        CUDA_MEMSET_NODE_PARAMS set = memset_node(op);
        return real.cuGraphExecMemsetNodeSetParams(graph->executable, node->handle, &set,
                                                   graph->context) == CUDA_SUCCESS;
    }
    void *parameters[KERNEL_MAX_PARAMETERS];
    CUDA_KERNEL_NODE_PARAMS kernel = kernel_node(op, parameters);
    return real.cuGraphExecKernelNodeSetParams(graph->executable, node->handle, &kernel) ==
           CUDA_SUCCESS;
}

bool replay_launch(Graph *graph, CUstream stream) {
    if (real.cuGraphLaunch(graph->executable, stream) != CUDA_SUCCESS)
        return false;
    for (uint32_t index = 0; index < graph->count; index++)
        report_ran(graph->nodes[index].op.token.kernel);
    tally(&totals.ops_after, graph->count);
    tally(&totals.submissions, 1);
    tally(&totals.graph_launches, 1);
    return true;
}

void replay_destroy(Graph *graph) {
    if (!graph)
        return;
    if (graph->executable)
        real.cuGraphExecDestroy(graph->executable);
    if (graph->graph)
        real.cuGraphDestroy(graph->graph);
    graph_bytes -= graph->device_bytes;
    free(graph);
}
