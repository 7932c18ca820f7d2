/* What the devices say about themselves. */
#include "context.h"
#include "h100.h"

#include <stdio.h>

#define ATTRIBUTE(name) [CU_DEVICE_ATTRIBUTE_##name]

/* Those left out are zero: no textures, surfaces, multicast or fabric. */
static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) = 9,
    ATTRIBUTE(MULTIPROCESSOR_COUNT) = H100_MULTIPROCESSORS,
    ATTRIBUTE(WARP_SIZE) = 32,
    ATTRIBUTE(MAX_THREADS_PER_BLOCK) = H100_BLOCK_THREADS,
    ATTRIBUTE(MAX_BLOCK_DIM_X) = H100_BLOCK_THREADS,
    ATTRIBUTE(MAX_BLOCK_DIM_Y) = H100_BLOCK_THREADS,
    ATTRIBUTE(MAX_BLOCK_DIM_Z) = H100_BLOCK_DEPTH,
    ATTRIBUTE(MAX_GRID_DIM_X) = INT32_MAX,
    ATTRIBUTE(MAX_GRID_DIM_Y) = H100_GRID_HEIGHT,
    ATTRIBUTE(MAX_GRID_DIM_Z) = H100_GRID_HEIGHT,
    ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR) = H100_MULTIPROCESSOR_THREADS,
    ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR) = H100_MULTIPROCESSOR_BLOCKS,
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) = H100_MULTIPROCESSOR_SHARED,
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK) = H100_BLOCK_SHARED,
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = H100_BLOCK_SHARED_OPT_IN,
    ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK) = H100_BLOCK_SHARED_RESERVED,
    ATTRIBUTE(MAX_REGISTERS_PER_BLOCK) = 65536,
    ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR) = 65536,
    ATTRIBUTE(TOTAL_CONSTANT_MEMORY) = 65536,
    ATTRIBUTE(MAX_PITCH) = INT32_MAX,
    ATTRIBUTE(TEXTURE_ALIGNMENT) = 512,
    ATTRIBUTE(CLOCK_RATE) = 1980000,
    ATTRIBUTE(MEMORY_CLOCK_RATE) = 2619000,
    ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH) = 5120,
    ATTRIBUTE(L2_CACHE_SIZE) = 50 << 20,
    ATTRIBUTE(ASYNC_ENGINE_COUNT) = 3,
    ATTRIBUTE(MEM_SYNC_DOMAIN_COUNT) = 4,
    ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) = 2,
    ATTRIBUTE(GPU_OVERLAP) = 1,
    ATTRIBUTE(CONCURRENT_KERNELS) = 1,
    ATTRIBUTE(ECC_ENABLED) = 1,
    ATTRIBUTE(UNIFIED_ADDRESSING) = 1,
    ATTRIBUTE(CAN_MAP_HOST_MEMORY) = 1,
    ATTRIBUTE(HOST_REGISTER_SUPPORTED) = 1,
    ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) = 1,
    ATTRIBUTE(MANAGED_MEMORY) = 1,
    ATTRIBUTE(CONCURRENT_MANAGED_ACCESS) = 1,
    ATTRIBUTE(STREAM_PRIORITIES_SUPPORTED) = 1,
    ATTRIBUTE(GLOBAL_L1_CACHE_SUPPORTED) = 1,
    ATTRIBUTE(LOCAL_L1_CACHE_SUPPORTED) = 1,
    ATTRIBUTE(COMPUTE_PREEMPTION_SUPPORTED) = 1,
    ATTRIBUTE(COOPERATIVE_LAUNCH) = 1,
    ATTRIBUTE(CLUSTER_LAUNCH) = 1,
    ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS) = 1,
    ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR) = 1,
    ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
    ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) = 1,
    ATTRIBUTE(MEMORY_POOLS_SUPPORTED) = 1,
    ATTRIBUTE(IPC_EVENT_SUPPORTED) = 1,
};

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    REQUIRE(count, INVALID_VALUE);
    *count = settings.devices;
    return CUDA_SUCCESS;
}

static CUresult check_query(const void *answer, CUdevice device) {
    REQUIRE(answer, INVALID_VALUE);
    return device_check(device);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(NEEDS_INIT);
    TRY(check_query(device, ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(name, device));
    snprintf(name, (size_t)size, "NVIDIA H100 80GB HBM3 (simulated)");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(uuid, device));
    *uuid = (CUuuid){"tgsim-device-00"};
    uuid->bytes[15] = (char)device;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(id, device));
    snprintf(id, (size_t)size, "0000:%02X:00.0", device + 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(bytes, device));
    *bytes = settings.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_query(value, device));
    REQUIRE(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE);
    *value = attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? device + 1 : attributes[attribute];
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    ENTER(NEEDS_INIT);
    TRY(check_query(can, device));
    TRY(device_check(peer));
    *can = device != peer;
    return CUDA_SUCCESS;
}
