/* Every named reason for a break, a cut, a side exit or stepping aside. One row gives the name in
 * the record, the cause in the user's terms, and a fix. */
#ifndef TGSHIM_REPORT_REASONS_H
#define TGSHIM_REPORT_REASONS_H

/* clang-format off */
#define REASONS(X) \
    X(NONE, "none", "", "") \
    /* Breaks. */ \
    X(SYNCHRONIZE, "synchronize", "an explicit synchronise", "") \
    X(SCALAR_READ, "scalar_read", "a scalar read back", "") \
    X(READ_BACK, "read_back", "a tensor copied to the host", "") \
    X(PAGEABLE_COPY, "pageable_copy", "a copy from pageable host memory", "") \
    X(BLOCKING_COPY, "blocking_copy", "a blocking copy", "") \
    X(FREE, "free", "a free of device or pinned memory", "") \
    X(TEARDOWN, "teardown", "code unloaded or a context destroyed", "") \
    /* Cuts. */ \
    X(EVENT, "event", "an event recorded or waited for", "") \
    X(OTHER_STREAM, "other_stream", "work on another stream or context", "") \
    X(HOST_COPY, "host_copy", "an asynchronous copy to or from the host", "") \
    X(OTHER_MEMORY, "other_memory", "a copy or memset that is not within plain device memory", "") \
    X(CALLBACK, "callback", "a host callback", "") \
    X(STREAM_MEMORY, "stream_memory", "a stream memory operation or stream-ordered allocation", "") \
    X(STREAM_QUERY, "stream_query", "a stream polled", "") \
    X(COLLECTIVE, "collective", "a kernel that waits for a peer", "") \
    X(COOPERATIVE, "cooperative", "a cooperative launch", "") \
    X(PER_THREAD_STREAM, "per_thread_stream", "work on a per-thread stream", "") \
    X(OWN_GRAPH, "own_graph", "the program's own CUDA graph", "") \
    X(STATE_CHANGE, "state_change", "a change of state that held ops rely on", "") \
    X(UNKNOWN_CALL, "unknown_call", "a driver call that the shim does not know", "") \
    X(UNKNOWN_LAUNCH, "unknown_launch", "a launch with an unknown handle, attribute or layout", "") \
    X(SKIPPED, "skipped", "named in TGSHIM_SKIP", "") \
    X(PAUSED, "paused", "paused by the program", "") \
    X(STEP_MARK, "step_mark", "a step marked by the program", "") \
    /* Side exits. */ \
    X(OTHER_OP, "other_op", "another op came than the trace predicts", "") \
    X(ENDED_EARLY, "ended_early", "the trace ended early", "") \
    X(GRAPH_REJECTED, "graph_rejected", "the driver rejected the graph", "") \
    /* Stepping aside. */ \
    X(WATCHDOG, "watchdog", "the host paused with ops held", "") \
    X(NO_MEMORY, "no_memory", "out of memory", "") \
    X(LIMIT, "limit", "one of the shim's limits was reached", "") \
    X(NOT_FASTER, "not_faster", "measured no faster with the shim", "") \
    X(OLD_DRIVER, "old_driver", "the driver is older than CUDA 12.4", "") \
    X(PRIVATE_CLIENT, "private_client", "OptiX, a video codec or TensorRT is in use", "") \
    X(NO_CACHE, "no_cache", "the disk cache cannot be used, so every run compiles", "set TGSHIM_CACHE_DIR to a folder that only you can write") \
    X(LAUNCH_BLOCKING, "launch_blocking", "CUDA_LAUNCH_BLOCKING is set", "unset it when you are done debugging") \
    X(BYPASSED, "bypassed", "another preloaded library resolves driver calls around the shim", "put libtgshim.so first in LD_PRELOAD") \
    X(UNSUPPORTED, "unsupported", "the program uses a driver feature that a graph would change", "") \
    X(LATE_ERROR, "late_error", "a held op failed, and its error was returned at the next break", "") \
    X(NO_THREAD, "no_thread", "the watchdog thread could not start", "") \
    /* Not fused. */ \
    X(OPAQUE, "opaque", "not a pointwise kernel in the catalogue", "") \
    X(ALONE, "alone", "no pointwise neighbour", "") \
    X(INCONSISTENT, "inconsistent", "its arguments do not agree with each other", "") \
    X(UNSEEN_MODE, "unseen_mode", "a mode or type that the catalogue lacks", "") \
    X(HAZARD, "hazard", "it overlaps a neighbour's memory at other indices", "") \
    X(PENDING, "pending", "still compiling", "") \
    X(NO_NVRTC, "no_nvrtc", "NVRTC was not found", "") \
    X(COMPILE_FAILED, "compile_failed", "the fused kernel did not compile or load", "") \
    X(SPILLS, "spills", "the fused kernel would run out of registers", "") \
    X(INGREDIENT, "ingredient", "certification refused one of the group's ops", "") \
    X(UNTESTED, "untested", "certification could not run on the device", "") \
    X(NOT_CERTIFIED, "not_certified", "certification found a differing bit", "") \
    X(VERIFY_MISMATCH, "verify_mismatch", "TGSHIM_VERIFY found a differing bit", "")
/* clang-format on */

typedef enum {
#define X(symbol, name, cause, fix) REASON_##symbol,
    REASONS(X)
#undef X
        REASON_COUNT
} Reason;

#endif
