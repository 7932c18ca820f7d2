/* Stage 1: a kernel launch, as the program made it, becomes a Launch for capture. The doors that
 * lead here are in doors.c, and the hooks for all other calls in hooks/. */
#include "capture.h"
#include "hooks/hooks.h"
#include "queue.h"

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

static Reason read_attributes(Attributes *attributes, const CUlaunchConfig *config) {
    if (config->numAttrs > 0 && !config->attrs)
        return REASON_UNKNOWN_LAUNCH;
    for (unsigned index = 0; index < config->numAttrs; index++) {
        Reason refusal = read_attribute(attributes, &config->attrs[index]);
        if (refusal)
            return refusal;
    }
    const unsigned grid[] = {config->gridDimX, config->gridDimY, config->gridDimZ};
    for (int axis = 0; axis < 3; axis++)
        if (attributes->cluster[axis] && grid[axis] % attributes->cluster[axis])
            return REASON_UNKNOWN_LAUNCH;
    return REASON_NONE;
}

/* The slow path, for any launch at all. True if capture took it. */
static bool offer(PlainLaunch given, Reason refusal, void **extra, const char *call) {
    ENTER_SHIM(visit);
    Launch launch = {
        .token = {.block = {given.block.x, given.block.y, given.block.z},
                  .kind = OP_KERNEL,
                  .shared_bytes = given.shared_bytes},
        .grid = given.grid,
        .refusal = launch_fits(given.grid, given.block) ? refusal : REASON_UNKNOWN_LAUNCH,
        .handle = given.handle,
        .parameters = given.parameters,
    };
    memcpy(&launch.token.attributes, &given.attributes, sizeof given.attributes);
    if (extra)
        read_extra(&launch, extra);
    return capture_launch(&launch, given.stream, call);
}

SLOW_PATH static CUresult note_failure(CUresult error) {
    ENTER_SHIM(visit);
    capture_failed();
    return error;
}

/* These two hooks are too hot for ENTER_HOOK. Their fast path leaves errno alone. */
static ALWAYS_INLINE void enter_hook(void) {
    this_thread.inside = true;
}

static ALWAYS_INLINE CUresult leave_hook(CUresult result) {
    if (UNLIKELY(result != CUDA_SUCCESS))
        result = note_failure(result);
    this_thread.inside = false;
    return result;
}

static ALWAYS_INLINE PlainLaunch plain_launch(LAUNCH) {
    return (PlainLaunch){.handle = function,
                         .grid = {grid_x, grid_y, grid_z},
                         .block = {block_x, block_y, rest.block_z},
                         .shared_bytes = rest.shared_bytes,
                         .stream = door_stream(this_thread.door, rest.stream),
                         .parameters = rest.parameters};
}

__attribute__((noinline)) static CUresult launch_slowly(LAUNCH) {
    enter_hook();
    if (offer(plain_launch(THE_LAUNCH), REASON_NONE, rest.extra, "cuLaunchKernel"))
        return leave_hook(CUDA_SUCCESS);
    return leave_hook(FORWARD(*this_thread.door, hook_launch)(THE_LAUNCH));
}

HOT_CODE __attribute__((noinline)) static CUresult launch_hot(LAUNCH) {
    enter_hook();
    if (UNLIKELY(rest.extra || !capture_hot(plain_launch(THE_LAUNCH))))
        return launch_slowly(THE_LAUNCH);
    return leave_hook(CUDA_SUCCESS);
}

/* Each way is a function of its own, so that it saves only the registers that it needs. */
HOT_CODE CUresult hook_launch(LAUNCH) {
    if (!queue_cold_until())
        return launch_hot(THE_LAUNCH);
    enter_hook();
    if (UNLIKELY(!capture_cold(plain_launch(THE_LAUNCH))))
        return launch_slowly(THE_LAUNCH);
    return leave_hook(FORWARD(*this_thread.door, hook_launch)(THE_LAUNCH));
}

HOT_CODE CUresult hook_launch_ex(const CUlaunchConfig *config, CUfunction function,
                                 void **parameters, void **extra) {
    enter_hook();
    if (LIKELY(config)) {
        Token token = {0};
        Reason refusal = read_attributes(&token.attributes, config);
        PlainLaunch launch = {.handle = function,
                              .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                              .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                              .shared_bytes = config->sharedMemBytes,
                              .attributes = token.words[3],
                              .stream = door_stream(this_thread.door, config->hStream),
                              .parameters = parameters};
        bool is_plain = !extra && !refusal, is_cold = queue_cold_until();
        if (is_plain && !is_cold && capture_hot(launch))
            return leave_hook(CUDA_SUCCESS);
        if (!(is_plain && is_cold && capture_cold(launch)) &&
            offer(launch, refusal, extra, "cuLaunchKernelEx"))
            return leave_hook(CUDA_SUCCESS);
    }
    return leave_hook(
        FORWARD(*this_thread.door, hook_launch_ex)(config, function, parameters, extra));
}
