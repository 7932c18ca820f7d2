/* Older ABI versions that programs still ask for, in terms of the current ones. */
#include "base.h"

/* The label gives the export a name that cuda.h would rename. */
#define OLDER(symbol, ...)                                 \
    CUresult older_##symbol(__VA_ARGS__) __asm__(#symbol); \
    CUresult older_##symbol(__VA_ARGS__)

OLDER(cuGetProcAddress, const char *name, void **address, int version, cuuint64_t flags) {
    TRY(cuGetProcAddress(name, address, version, flags, NULL));
    REQUIRE(*address, NOT_FOUND);
    return CUDA_SUCCESS;
}

OLDER(cuCtxCreate_v2, CUcontext *context, unsigned flags, CUdevice device) {
    return cuCtxCreate(context, NULL, flags, device);
}

OLDER(cuCtxCreate_v3, CUcontext *context, CUexecAffinityParam *affinities, int count,
      unsigned flags, CUdevice device) {
    return cuCtxCreate(context, &(CUctxCreateParams){affinities, count, NULL}, flags, device);
}

OLDER(cuCtxDestroy, CUcontext context) {
    return cuCtxDestroy(context);
}

OLDER(cuCtxPushCurrent, CUcontext context) {
    return cuCtxPushCurrent(context);
}

OLDER(cuCtxPopCurrent, CUcontext *context) {
    return cuCtxPopCurrent(context);
}

OLDER(cuDevicePrimaryCtxRelease, CUdevice device) {
    return cuDevicePrimaryCtxRelease(device);
}

OLDER(cuDevicePrimaryCtxReset, CUdevice device) {
    return cuDevicePrimaryCtxReset(device);
}

OLDER(cuDeviceGetUuid, CUuuid *uuid, CUdevice device) {
    return cuDeviceGetUuid(uuid, device);
}

OLDER(cuStreamDestroy, CUstream stream) {
    return cuStreamDestroy(stream);
}

OLDER(cuEventDestroy, CUevent event) {
    return cuEventDestroy(event);
}

OLDER(cuEventElapsedTime, float *milliseconds, CUevent start, CUevent end) {
    return cuEventElapsedTime(milliseconds, start, end);
}

OLDER(cuStreamWriteValue32, CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags) {
    return cuStreamWriteValue32(stream, address, value, flags);
}

OLDER(cuStreamWaitValue32, CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags) {
    return cuStreamWaitValue32(stream, address, value, flags);
}

OLDER(cuStreamBeginCapture, CUstream stream) {
    return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

OLDER(cuStreamGetCaptureInfo, CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id) {
    return cuStreamGetCaptureInfo(stream, status, id, NULL, NULL, NULL, NULL);
}

OLDER(cuStreamGetCaptureInfo_v2, CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
      CUgraph *graph, const CUgraphNode **dependencies, size_t *count) {
    return cuStreamGetCaptureInfo(stream, status, id, graph, dependencies, NULL, count);
}

OLDER(cuGraphAddDependencies, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
      size_t count) {
    return cuGraphAddDependencies(graph, from, to, NULL, count);
}

OLDER(cuGraphNodeGetDependencies, CUgraphNode node, CUgraphNode *list, size_t *count) {
    return cuGraphNodeGetDependencies(node, list, NULL, count);
}

static CUDA_KERNEL_NODE_PARAMS widen(const CUDA_KERNEL_NODE_PARAMS_v1 *narrow) {
    CUDA_KERNEL_NODE_PARAMS params = {0};
    if (narrow)
        memcpy(&params, narrow, sizeof *narrow);
    return params;
}

OLDER(cuGraphAddKernelNode, CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
      size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *narrow) {
    CUDA_KERNEL_NODE_PARAMS params = widen(narrow);
    return cuGraphAddKernelNode(node, graph, dependencies, count, &params);
}

OLDER(cuGraphExecKernelNodeSetParams, CUgraphExec executable, CUgraphNode node,
      const CUDA_KERNEL_NODE_PARAMS_v1 *narrow) {
    CUDA_KERNEL_NODE_PARAMS params = widen(narrow);
    return cuGraphExecKernelNodeSetParams(executable, node, &params);
}

OLDER(cuGraphInstantiate_v2, CUgraphExec *executable, CUgraph graph, CUgraphNode *bad_node,
      char *log, size_t log_size) {
    if (bad_node)
        *bad_node = NULL;
    if (log && log_size)
        *log = '\0';
    return cuGraphInstantiateWithFlags(executable, graph, 0);
}
