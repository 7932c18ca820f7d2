/* Logs a program's driver calls through CUPTI, which also sees those that the shim leaves
 * unwrapped. Writes JSON Lines: the arguments of each kernel's first launch, then the count of each
 * call. Meant for a run without the shim. */
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

/* Returns CUPTI's result. `cupti_path` is the copy that the process has loaded already. */
int call_log_start(const char *cupti_path, const char *log_path);

/* Writes the counts since the last call, under this label. */
void call_log_counts(const char *label);

typedef struct {
    UT_hash_handle hh;
    unsigned long count;
    char name[];
} Tally;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *output;
static Tally *calls;
static Tally *kernels;
static __thread int inside; /* the queries below are driver calls too */

static unsigned long tally(Tally **table, const char *name) {
    Tally *entry;
    HASH_FIND_STR(*table, name, entry);
    if (!entry) {
        size_t size = strlen(name) + 1;
        entry = calloc(1, sizeof *entry + size);
        if (!entry)
            abort();
        memcpy(entry->name, name, size);
        HASH_ADD_STR(*table, name, entry);
    }
    return ++entry->count;
}

static void log_arguments(const char *name, CUfunction function, unsigned grid, unsigned block,
                          void **arguments) {
    int threads;
    int is_function = cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                         function) == CUDA_SUCCESS;
    fprintf(output, "{\"kernel\": \"%s\", \"grid_x\": %u, \"block_x\": %u, \"arguments\": [", name,
            grid, block);
    for (size_t index = 0, offset, size; arguments; index++) {
        if ((is_function ? cuFuncGetParamInfo(function, index, &offset, &size)
                         : cuKernelGetParamInfo((CUkernel)function, index, &offset, &size)))
            break;
        fputs(index ? ", \"" : "\"", output);
        for (size_t at = 0; at < size; at++)
            fprintf(output, "%02x", ((const unsigned char *)arguments[index])[at]);
        fputc('"', output);
    }
    fputs("]}\n", output);
}

static void CUPTIAPI on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void *data) {
    (void)unused;
    const CUpti_CallbackData *call = data;
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || call->callbackSite != CUPTI_API_EXIT || inside)
        return;
    inside = 1;
    pthread_mutex_lock(&lock);
    tally(&calls, call->functionName);
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel && call->symbolName &&
        tally(&kernels, call->symbolName) == 1) {
        const cuLaunchKernel_params *launch = call->functionParams;
        log_arguments(call->symbolName, launch->f, launch->gridDimX, launch->blockDimX,
                      launch->kernelParams);
    } else if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx && call->symbolName &&
               tally(&kernels, call->symbolName) == 1) {
        const cuLaunchKernelEx_params *launch = call->functionParams;
        log_arguments(call->symbolName, launch->f, launch->config->gridDimX,
                      launch->config->blockDimX, launch->kernelParams);
    }
    pthread_mutex_unlock(&lock);
    inside = 0;
}

int call_log_start(const char *cupti_path, const char *log_path) {
    void *cupti = dlopen(cupti_path, RTLD_NOW);
    output = fopen(log_path, "w");
    if (!cupti || !output)
        return CUPTI_ERROR_NOT_INITIALIZED;
    __typeof__(cuptiSubscribe) *subscribe = dlsym(cupti, "cuptiSubscribe");
    __typeof__(cuptiEnableDomain) *enable = dlsym(cupti, "cuptiEnableDomain");
    if (!subscribe || !enable)
        return CUPTI_ERROR_NOT_SUPPORTED;
    CUpti_SubscriberHandle subscriber;
    CUptiResult result = subscribe(&subscriber, on_call, NULL);
    return result != CUPTI_SUCCESS ? result : enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}

void call_log_counts(const char *label) {
    pthread_mutex_lock(&lock);
    fprintf(output, "{\"label\": \"%s\", \"calls\": {", label);
    const char *separator = "";
    for (Tally *entry = calls; entry; entry = entry->hh.next) {
        if (entry->count) {
            fprintf(output, "%s\"%s\": %lu", separator, entry->name, entry->count);
            separator = ", ";
        }
        entry->count = 0;
    }
    fputs("}}\n", output);
    fflush(output);
    pthread_mutex_unlock(&lock);
}
