/* Contexts and streams that end, and the program's own stream captures. */
#include "hooks/hooks.h"

#include "capture.h"
#include "driver/handles.h"
#include "driver/memory.h"
#include "driver/real.h"
#include "fuse.h"
#include "life.h"

CUresult hook_init(WORDS) {
    ENTER_HOOK(call);
    life_prepare();
    return forward_words(call, THE_WORDS);
}

/* A graph may have the old stack or heap size built in. */
CUresult hook_set_limit(WORDS) {
    ENTER_HOOK(call);
    capture_pause(REASON_STATE_CHANGE, call_name(call));
    capture_drop_plans();
    CUresult result = forward_needing_memory(call, THE_WORDS);
    capture_resume();
    return result;
}

static CUresult end_context(Call call, CUcontext context, WORDS) {
    if (!context)
        return forward_words(call, THE_WORDS);
    fuse_suspend();
    capture_pause(REASON_TEARDOWN, call_name(call));
    capture_forget_context(context);
    handles_forget(NULL);
    CUresult result = forward_break(call, REASON_TEARDOWN, THE_WORDS);
    capture_resume();
    fuse_resume();
    return result;
}

static CUresult end_context_surely(Call call, CUcontext context, WORDS) {
    capture_submit();
    if (context)
        memory_forget(context);
    return end_context(call, context, THE_WORDS);
}

CUresult hook_destroy_context(WORDS) {
    ENTER_HOOK(call);
    return end_context_surely(call, (CUcontext)first, THE_WORDS);
}

/* Libraries retain and release a primary context in passing; only the last release ends it. A
 * retain that we missed makes the count low, which only costs the plans. */
enum { MAX_DEVICES = 64 };
static _Atomic int retains[MAX_DEVICES];

static _Atomic int *retains_of(Word device) {
    return (unsigned)device < MAX_DEVICES ? &retains[(unsigned)device] : NULL;
}

static CUcontext active_primary(CUdevice device) {
    unsigned flags = 0;
    int active = 0;
    CUcontext context = NULL;
    if (real.cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active &&
        real.cuDevicePrimaryCtxRetain(&context, device) == CUDA_SUCCESS)
        real.cuDevicePrimaryCtxRelease(device);
    return context;
}

/* (context out, device) */
CUresult hook_retain_primary(WORDS) {
    ENTER_HOOK(call);
    CUresult result = forward_needing_memory(call, THE_WORDS);
    if (result == CUDA_SUCCESS && retains_of(second))
        ++*retains_of(second);
    return result;
}

CUresult hook_release_primary(WORDS) {
    ENTER_HOOK(call);
    _Atomic int *count = retains_of(first);
    if (count && --*count > 0)
        return forward_words(call, THE_WORDS);
    CUcontext context = active_primary((CUdevice)first);
    CUresult result = end_context(call, context, THE_WORDS);
    if (context && !active_primary((CUdevice)first))
        memory_forget(context);
    return result;
}

CUresult hook_reset_primary(WORDS) {
    ENTER_HOOK(call);
    return end_context_surely(call, active_primary((CUdevice)first), THE_WORDS);
}

CUresult hook_destroy_stream(WORDS) {
    ENTER_HOOK(call);
    capture_cut(REASON_STATE_CHANGE, call_name(call));
    return forward_words(call, THE_WORDS);
}

static _Atomic int open_captures;

CUresult hook_begin_capture(WORDS) {
    ENTER_HOOK(call);
    fuse_suspend();
    capture_pause(REASON_OWN_GRAPH, call_name(call));
    CUresult result = forward_words(call, THE_WORDS);
    if (result == CUDA_SUCCESS) {
        open_captures++;
    } else {
        capture_resume();
        fuse_resume();
    }
    return result;
}

/* Some errors end the capture and some do not, so the stream is asked. */
CUresult hook_end_capture(WORDS) {
    ENTER_HOOK(call);
    CUstream stream = door_stream(call.door, (CUstream)first);
    bool was_capturing = !stream_runs(stream);
    CUresult result = forward_words(call, THE_WORDS);
    bool ended = result == CUDA_SUCCESS || (was_capturing && stream_runs(stream));
    if (ended && open_captures > 0) {
        open_captures--;
        capture_resume();
        fuse_resume();
    }
    return result;
}
