/* The link to the driver, and the callback API. */
#include "standin.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

static struct CUpti_Subscriber_st {
    atomic_bool taken;
    atomic_bool wants_driver_calls;
    CUpti_CallbackFunc callback;
    void *argument;
} subscriber;

static void *find_in_driver(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver ? dlsym(driver, name) : NULL;
}

static void on_call(const struct tgsim_call *call) {
    if (!subscriber.wants_driver_calls)
        return;
    /* Only accepted launches come with an id, their parameters and a result. */
    CUresult success = CUDA_SUCCESS;
    CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_INVALID;
    CUpti_CallbackData data = {.callbackSite = CUPTI_API_EXIT,
                               .functionName = call->name,
                               .symbolName = call->kernel,
                               .correlationId = call->correlation};
    if (call->kernel && call->params) {
        id = strcmp(call->name, "cuLaunchKernel") == 0 ? CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel
                                                       : CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx;
        data.functionParams = call->params;
        data.functionReturnValue = &success;
    }
    subscriber.callback(subscriber.argument, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

CUptiResult set_attached(enum client client, bool attached) {
    static const struct tgsim_observer observer = {record_correlation, record_activity, on_call};
    static atomic_uint clients;
    __typeof__(&tgsim_observe) observe = find_in_driver("tgsim_observe");
    if (!observe)
        return CUPTI_ERROR_NOT_INITIALIZED;
    unsigned wanted = attached ? clients | client : clients & ~client;
    if (!observe(&observer, wanted) && attached)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    clients = wanted;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *argument) {
    if (!handle)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (atomic_exchange(&subscriber.taken, true))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber.callback = callback;
    subscriber.argument = argument;
    CUptiResult result = set_attached(SUBSCRIBER, true);
    subscriber.taken = result == CUPTI_SUCCESS;
    *handle = subscriber.taken ? &subscriber : NULL;
    return result;
}

static CUptiResult check(CUpti_SubscriberHandle handle) {
    return handle == &subscriber && subscriber.taken ? CUPTI_SUCCESS
                                                     : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    if (check(handle) != CUPTI_SUCCESS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber.wants_driver_calls = false;
    subscriber.taken = false;
    return set_attached(SUBSCRIBER, false);
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle handle,
                              CUpti_CallbackDomain domain) {
    if (check(handle) == CUPTI_SUCCESS && domain == CUPTI_CB_DOMAIN_DRIVER_API)
        subscriber.wants_driver_calls = enable && subscriber.callback;
    return check(handle);
}

/* PyTorch's profiler asks for single callbacks, and works without getting them. */
CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    (void)enable, (void)domain, (void)id;
    return check(handle);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    (void)domain, (void)id, (void)name;
    return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiFinalize(void) {
    cuptiUnsubscribe(&subscriber);
    disable_activities();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphExecId(CUgraphExec executable, uint32_t *id) {
    __typeof__(&tgsim_graph_id) graph_id = find_in_driver("tgsim_graph_id");
    if (!graph_id)
        return CUPTI_ERROR_NOT_INITIALIZED;
    return id && (*id = graph_id(executable)) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    switch (result) {
#define RESULT(name)   \
    case name:         \
        *text = #name; \
        return CUPTI_SUCCESS
        RESULT(CUPTI_SUCCESS);
        RESULT(CUPTI_ERROR_INVALID_PARAMETER);
        RESULT(CUPTI_ERROR_NOT_INITIALIZED);
        RESULT(CUPTI_ERROR_MAX_LIMIT_REACHED);
        RESULT(CUPTI_ERROR_QUEUE_EMPTY);
        RESULT(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    default:
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
}
