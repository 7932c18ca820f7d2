/* Loading the driver; each thread's device and last error. */
#include "runtime.h"

#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

enum { MAX_DEVICES = 64 };

void *driver_entries[DRIVER_ENTRY_COUNT];

static CUresult load_result;
static bool exiting;
static pthread_mutex_t primaries_lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext primaries[MAX_DEVICES];
static _Thread_local int chosen_device;
static _Thread_local cudaError_t last_error;

static const struct request {
    const char *name;
    int version;
    cuuint64_t flags;
} requests[DRIVER_ENTRY_COUNT] = {
#define ENTRY(name, version, symbol) {#name, version, CU_GET_PROC_ADDRESS_DEFAULT},
#define PER_THREAD(name, version, symbol, plain) \
    {#name, version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM},
#include "driver_entries.inc"
};

static CUresult missing_from_driver(void) {
    return CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER;
}

static void note_exit(void) {
    exiting = true;
}

bool is_exiting(void) {
    return exiting;
}

static void load_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    PFN_cuGetProcAddress_v12000 look_up = library ? dlsym(library, "cuGetProcAddress_v2") : NULL;
    if (!look_up) {
        load_result = (CUresult)cudaErrorInsufficientDriver;
        return;
    }
    void *address;
    look_up("", &address, 0, 0, NULL);
    if (look_up("cuGetProcAddress", &address, 12000, 0, NULL) == CUDA_SUCCESS && address)
        look_up = address;
    for (int index = 0; index < DRIVER_ENTRY_COUNT; index++) {
        const struct request *request = &requests[index];
        address = NULL;
        look_up(request->name, &address, request->version, request->flags, NULL);
        driver_entries[index] = address ? address : (void *)missing_from_driver;
    }
    load_result = DRIVER(cuInit)(0);
    const void *private_table;
    DRIVER(cuGetExportTable)(&private_table, &(CUuuid){{0}});
    atexit(note_exit);
}

CUresult need_driver(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    return load_result;
}

CUresult primary_context(int device, CUcontext *context) {
    if (need_driver() != CUDA_SUCCESS)
        return load_result;
    if (device < 0 || device >= MAX_DEVICES)
        return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&primaries_lock);
    CUresult result = primaries[device]
                          ? CUDA_SUCCESS
                          : DRIVER(cuDevicePrimaryCtxRetain)(&primaries[device], device);
    *context = primaries[device];
    pthread_mutex_unlock(&primaries_lock);
    return result;
}

static CUresult use_device(int device) {
    CUcontext context;
    CUresult result = primary_context(device, &context);
    return result ? result : DRIVER(cuCtxSetCurrent)(context);
}

CUresult need_context(void) {
    CUcontext context = NULL;
    CUresult result = need_driver();
    if (result == CUDA_SUCCESS)
        result = DRIVER(cuCtxGetCurrent)(&context);
    return result || context ? result : use_device(chosen_device);
}

cudaError_t remember(int result) {
    if (result != cudaSuccess && result != cudaErrorNotReady)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

cudaError_t cudaPeekAtLastError(void) {
    return last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

cudaError_t cudaSetDevice(int device) {
    TRY(use_device(device));
    chosen_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    TRY(need_driver());
    CUresult result = DRIVER(cuCtxGetDevice)(device);
    if (result != CUDA_ERROR_INVALID_CONTEXT)
        return remember(result);
    *device = chosen_device;
    return cudaSuccess;
}

cudaError_t cudaDeviceReset(void) {
    int device;
    TRY(cudaGetDevice(&device));
    TRY(DRIVER(cuDevicePrimaryCtxReset)(device));
    pthread_mutex_lock(&primaries_lock);
    primaries[device] = NULL;
    pthread_mutex_unlock(&primaries_lock);
    return remember(DRIVER(cuCtxSetCurrent)(NULL));
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = runtime_version;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = 0;
    return (int)need_driver() == cudaErrorInsufficientDriver
               ? cudaSuccess
               : remember(DRIVER(cuDriverGetVersion)(version));
}

const char *cudaGetErrorName(cudaError_t error) {
    switch ((int)error) {
#define ERROR(code) \
    case code:      \
        return #code;
#include "runtime_errors.inc"
    }
    return "unrecognized error code";
}

/* Programs look for the words of the common errors; the rest go by their names. */
const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInvalidConfiguration:
        return "invalid configuration argument";
    case cudaErrorIllegalAddress:
        return "an illegal memory access was encountered";
    case cudaErrorAssert:
        return "device-side assert triggered";
    case cudaErrorStreamCaptureUnsupported:
        return "operation not permitted when stream is capturing";
    default:
        return cudaGetErrorName(error);
    }
}
