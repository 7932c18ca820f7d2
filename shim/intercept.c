/* Stage 1: a kernel launch, as the program made it, becomes a Launch for capture. The doors that
 * lead here are in doors.c, and the hooks for all other calls in hooks/. */
#include "capture.h"
#include "hooks/hooks.h"

/* `extra` holds one buffer and its size, which may be less than the kernel declares. */
SLOW_PATH static void read_extra(Launch *launch, void *const *extra) {
    const size_t *size = NULL;
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            launch->buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            break;
    }
    if (extra[0] != CU_LAUNCH_PARAM_END || !launch->buffer || !size || launch->parameters)
        launch->refusal = REASON_UNKNOWN_LAUNCH;
    else
        launch->buffer_size = *size;
}

/* Field by field, as the rest of the union is padding. */
static Reason read_attribute(Attributes *attributes, const CUlaunchAttribute *given) {
    const CUlaunchAttributeValue *value = &given->value;
    bool fits = true;
    switch (given->id) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: /* a plain edge is stricter */
        break;
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
        return value->cooperative ? REASON_COOPERATIVE : REASON_NONE;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        attributes->present |= ATTRIBUTE_CLUSTER;
        attributes->cluster[0] = (uint8_t)value->clusterDim.x;
        attributes->cluster[1] = (uint8_t)value->clusterDim.y;
        attributes->cluster[2] = (uint8_t)value->clusterDim.z;
        fits = (value->clusterDim.x | value->clusterDim.y | value->clusterDim.z) <= UINT8_MAX;
        break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
        attributes->present |= ATTRIBUTE_CLUSTER_POLICY;
        attributes->cluster_policy = (uint8_t)value->clusterSchedulingPolicyPreference;
        fits = attributes->cluster_policy == value->clusterSchedulingPolicyPreference;
        break;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
        attributes->present |= ATTRIBUTE_SYNC_DOMAIN;
        attributes->sync_domain = (uint8_t)value->memSyncDomain;
        fits = attributes->sync_domain == value->memSyncDomain;
        break;
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
        attributes->present |= ATTRIBUTE_PRIORITY;
        attributes->priority = (int16_t)value->priority;
        fits = attributes->priority == value->priority;
        break;
    default:
        fits = false;
    }
    return fits ? REASON_NONE : REASON_UNKNOWN_LAUNCH;
}

static void read_attributes(Launch *launch, const CUlaunchConfig *config) {
    Attributes *attributes = &launch->token.attributes;
    if (config->numAttrs > 0 && !config->attrs)
        launch->refusal = REASON_UNKNOWN_LAUNCH;
    for (unsigned index = 0; index < config->numAttrs && !launch->refusal; index++)
        launch->refusal = read_attribute(attributes, &config->attrs[index]);
    for (int axis = 0; axis < 3; axis++)
        if (attributes->cluster[axis] && launch->grid[axis] % attributes->cluster[axis])
            launch->refusal = REASON_UNKNOWN_LAUNCH;
}

/* A hot token has been launched before, but its grid may be new. A bad one must reach the driver
 * now, so that the program gets its error on the spot. */
static inline Launch describe(CUfunction function, const CUlaunchConfig *config, void **parameters,
                              void **extra) {
    Launch launch = {
        .token = {.block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                  .kind = OP_KERNEL,
                  .shared_bytes = config->sharedMemBytes},
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .handle = function,
        .parameters = parameters,
    };
    if (UNLIKELY(config->gridDimX - 1 >= INT32_MAX || config->gridDimY - 1 >= UINT16_MAX ||
                 config->gridDimZ - 1 >= UINT16_MAX ||
                 (config->blockDimX | config->blockDimY | config->blockDimZ) > UINT16_MAX))
        launch.refusal = REASON_UNKNOWN_LAUNCH;
    if (UNLIKELY(extra))
        read_extra(&launch, extra);
    return launch;
}

CUresult hook_launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                     unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                     CUstream stream, void **parameters, void **extra) {
    ENTER_HOOK(call);
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                             block_z, shared_bytes, stream, NULL,    0};
    Launch launch = describe(function, &config, parameters, extra);
    if (capture_launch(&launch, call_stream(call, stream), "cuLaunchKernel"))
        return CUDA_SUCCESS;
    return capture_forwarded(FORWARD(call, hook_launch)(function, grid_x, grid_y, grid_z, block_x,
                                                        block_y, block_z, shared_bytes, stream,
                                                        parameters, extra));
}

CUresult hook_launch_ex(const CUlaunchConfig *config, CUfunction function, void **parameters,
                        void **extra) {
    ENTER_HOOK(call);
    if (config) {
        Launch launch = describe(function, config, parameters, extra);
        read_attributes(&launch, config);
        if (capture_launch(&launch, call_stream(call, config->hStream), "cuLaunchKernelEx"))
            return CUDA_SUCCESS;
    }
    return capture_forwarded(FORWARD(call, hook_launch_ex)(config, function, parameters, extra));
}
