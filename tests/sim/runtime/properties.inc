/* The body of cudaGetDeviceProperties, for either major version's layout of `*properties`. */
#define PROPERTY(field, attribute)                                                                 \
    TRY(DRIVER(cuDeviceGetAttribute)(&value, CU_DEVICE_ATTRIBUTE_##attribute, device));            \
    properties->field = value

int value;
TRY(need_driver());
memset(properties, 0, sizeof *properties);
TRY(DRIVER(cuDeviceGetName)(properties->name, sizeof properties->name, device));
TRY(DRIVER(cuDeviceGetUuid)(&properties->uuid, device));
TRY(DRIVER(cuDeviceTotalMem)(&properties->totalGlobalMem, device));
PROPERTY(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK);
PROPERTY(regsPerBlock, MAX_REGISTERS_PER_BLOCK);
PROPERTY(warpSize, WARP_SIZE);
PROPERTY(memPitch, MAX_PITCH);
PROPERTY(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
PROPERTY(maxThreadsDim[0], MAX_BLOCK_DIM_X);
PROPERTY(maxThreadsDim[1], MAX_BLOCK_DIM_Y);
PROPERTY(maxThreadsDim[2], MAX_BLOCK_DIM_Z);
PROPERTY(maxGridSize[0], MAX_GRID_DIM_X);
PROPERTY(maxGridSize[1], MAX_GRID_DIM_Y);
PROPERTY(maxGridSize[2], MAX_GRID_DIM_Z);
PROPERTY(totalConstMem, TOTAL_CONSTANT_MEMORY);
PROPERTY(major, COMPUTE_CAPABILITY_MAJOR);
PROPERTY(minor, COMPUTE_CAPABILITY_MINOR);
PROPERTY(textureAlignment, TEXTURE_ALIGNMENT);
PROPERTY(multiProcessorCount, MULTIPROCESSOR_COUNT);
PROPERTY(canMapHostMemory, CAN_MAP_HOST_MEMORY);
PROPERTY(concurrentKernels, CONCURRENT_KERNELS);
PROPERTY(ECCEnabled, ECC_ENABLED);
PROPERTY(pciBusID, PCI_BUS_ID);
PROPERTY(asyncEngineCount, ASYNC_ENGINE_COUNT);
PROPERTY(unifiedAddressing, UNIFIED_ADDRESSING);
PROPERTY(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH);
PROPERTY(l2CacheSize, L2_CACHE_SIZE);
PROPERTY(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR);
PROPERTY(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED);
PROPERTY(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
PROPERTY(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR);
PROPERTY(managedMemory, MANAGED_MEMORY);
PROPERTY(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS);
PROPERTY(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
PROPERTY(cooperativeLaunch, COOPERATIVE_LAUNCH);
PROPERTY(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
PROPERTY(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR);
PROPERTY(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK);
PROPERTY(hostRegisterSupported, HOST_REGISTER_SUPPORTED);
PROPERTY(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED);
PROPERTY(ipcEventSupported, IPC_EVENT_SUPPORTED);
PROPERTY(clusterLaunch, CLUSTER_LAUNCH);
return cudaSuccess;
