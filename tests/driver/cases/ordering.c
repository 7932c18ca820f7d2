/* Whatever can see the held ops' results, or must come after them, does come after them. */
#include "case.h"

#include <sched.h>
#include <unistd.h>

static CUstream side;
static CUevent event;
static float *host;
static volatile unsigned *flags;
static unsigned turn;

static void start_with_side(unsigned main_flags, unsigned side_flags) {
    start();
    stream = main_flags == CU_STREAM_DEFAULT ? NULL : new_stream(main_flags);
    side = new_stream(side_flags);
    event = new_event(CU_EVENT_DEFAULT);
    host = new_pinned(BYTES);
    flags = new_pinned(2 * sizeof *flags);
}

static void start_independent(void) {
    start_with_side(CU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
}

static void look_from(CUstream other) {
    launch_mix(device.other_mix, other, (Mix){spare, data, COUNT, .salt = 0});
}

/* Streams and events. */

static void fork_and_join(void) {
    CHECK(cuEventRecord(event, stream));
    EXPECT_NONE_HELD();
    CHECK(cuStreamWaitEvent(side, event, 0));
    look_from(side);
    look_from(side);
    CHECK(cuEventRecord(event, side));
    CHECK(cuStreamWaitEvent(stream, event, 0));
}

CASE(streams_joined_by_events) {
    start_independent();
    interrupt(fork_and_join);
}

/* The held ops came before the wait, so they must not wait too. */
CASE(wait_for_an_unfinished_event) {
    start_independent();
    steps(WARM_PASSES);
    CHECK(cuStreamWaitValue32(side, (CUdeviceptr)flags, 1, CU_STREAM_WAIT_VALUE_GEQ));
    CHECK(cuEventRecord(event, side));
    step_head();
    EXPECT_HELD();
    CHECK(cuStreamWaitEvent(stream, event, 0));
    EXPECT_NONE_HELD();
    flags[0] = 1;
    print_device(data);
}

static void look_from_side(void) {
    look_from(side);
}

CASE(blocking_stream_after_the_legacy_one) {
    start_with_side(CU_STREAM_DEFAULT, CU_STREAM_DEFAULT);
    interrupt_with_cut(look_from_side);
}

CASE(legacy_stream_after_a_blocking_one) {
    start();
    stream = new_stream(CU_STREAM_DEFAULT);
    interrupt_with_cut(look_from_side);
}

/* The very op that the trace predicts, on another stream. */
CASE(same_kernel_on_another_stream) {
    start_independent();
    hold();
    launch_mix(device.mix, side, (Mix){spare, spare, COUNT, .salt = 0});
    CHECK(cuMemcpyDtoHAsync(host, spare, BYTES, side));
    CHECK(cuStreamSynchronize(side));
    print_host(host);
    step_tail();
    print_device(data);
}

CASE(same_trace_on_two_streams_in_turn) {
    start_independent();
    CUstream streams[] = {stream, side};
    for (unsigned pass = 0; pass < 12; pass++) {
        stream = streams[pass / 4 % 2];
        advance(6);
        CHECK(cuMemcpyDtoHAsync(host, data, BYTES, stream));
        CHECK(cuStreamSynchronize(stream));
        print_host(host);
    }
}

static void look_per_thread(void) {
    look_from(CU_STREAM_PER_THREAD);
}

static void look_per_other_thread(void) {
    on_another_thread(look_per_thread);
}

CASE(per_thread_streams) {
    start();
    interrupt_with_cut(look_per_thread);
    interrupt_with_cut(look_per_other_thread);
}

/* The watchdog's per-thread stream is another stream. */
CASE(per_thread_stream_is_never_held) {
    start();
    hold();
    stream = CU_STREAM_PER_THREAD;
    for (unsigned pass = 0; pass < WARM_PASSES; pass++) {
        step_head();
        EXPECT_NONE_HELD();
        step_tail();
    }
    print_device(data);
}

/* Ways of waiting. The step works on host memory, so that no copy hides a missing submission. */

static void interrupt_on_host_memory(void (*wait)(void)) {
    start_independent();
    data = (CUdeviceptr)host;
    hold();
    wait();
    print_host(host);
}

static void synchronize_stream(void) {
    CHECK(cuStreamSynchronize(stream));
}

static void synchronize_context(void) {
    CHECK(cuCtxSynchronize());
}

static void synchronize_elsewhere(void) {
    on_another_thread(synchronize_stream);
}

static void poll_stream(void) {
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
        sched_yield();
}

static void synchronize_event(void) {
    CHECK(cuEventRecord(event, stream));
    CHECK(cuEventSynchronize(event));
}

static void poll_event(void) {
    CHECK(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT));
    while (cuEventQuery(event) == CUDA_ERROR_NOT_READY)
        sched_yield();
}

static void poll_written_value(void) {
    CHECK(cuStreamWriteValue32(stream, (CUdeviceptr)flags, 1, 0));
    while (__atomic_load_n(flags, __ATOMIC_ACQUIRE) != 1)
        sched_yield();
}

CASE(stream_synchronize) {
    interrupt_on_host_memory(synchronize_stream);
}

CASE(context_synchronize) {
    interrupt_on_host_memory(synchronize_context);
}

CASE(synchronize_on_another_thread) {
    interrupt_on_host_memory(synchronize_elsewhere);
}

CASE(stream_query) {
    interrupt_on_host_memory(poll_stream);
}

CASE(event_synchronize) {
    interrupt_on_host_memory(synchronize_event);
}

CASE(event_query) {
    interrupt_on_host_memory(poll_event);
}

CASE(stream_write_value) {
    interrupt_on_host_memory(poll_written_value);
}

static void time_between_events(void) {
    CUevent end = new_event(CU_EVENT_DEFAULT);
    float milliseconds = -1;
    CHECK(cuEventRecord(event, stream));
    advance(3);
    CHECK(cuEventRecord(end, stream));
    EXPECT_NONE_HELD();
    CHECK(cuEventSynchronize(end));
    CHECK(cuEventElapsedTime(&milliseconds, event, end));
    EXPECT(milliseconds >= 0);
    CHECK(cuEventDestroy(end));
}

CASE(event_timing) {
    start_independent();
    interrupt(time_between_events);
}

static void hand_over_by_values(void) {
    turn++;
    CHECK(cuStreamWriteValue32(stream, (CUdeviceptr)&flags[0], turn, 0));
    EXPECT_NONE_HELD();
    CHECK(cuStreamWaitValue32(side, (CUdeviceptr)&flags[0], turn, CU_STREAM_WAIT_VALUE_GEQ));
    look_from(side);
    CHECK(cuStreamWriteValue32(side, (CUdeviceptr)&flags[1], turn, 0));
    CHECK(cuStreamWaitValue32(stream, (CUdeviceptr)&flags[1], turn, CU_STREAM_WAIT_VALUE_GEQ));
}

CASE(stream_memory_operations) {
    start_independent();
    interrupt(hand_over_by_values);
}

static void wait_for_a_value(void) {
    CHECK(cuStreamWaitValue32(stream, (CUdeviceptr)flags, 0, CU_STREAM_WAIT_VALUE_GEQ));
}

CASE(stream_wait_value) {
    start_independent();
    interrupt_with_cut(wait_for_a_value);
}

static void CUDA_CB host_function(void *values) {
    print_host(values);
}

static void CUDA_CB stream_callback(CUstream unused, CUresult status, void *values) {
    (void)unused;
    CHECK(status);
    print_host(values);
}

static void add_host_function(void) {
    CHECK(cuLaunchHostFunc(stream, host_function, host));
}

static void add_callback(void) {
    CHECK(cuStreamAddCallback(stream, stream_callback, host, 0));
}

CASE(host_callbacks) {
    start_independent();
    data = (CUdeviceptr)host;
    interrupt_with_cut(add_host_function);
    interrupt_with_cut(add_callback);
}

/* Launches that are never held. */

static void launch_cooperative(void) {
    Mix mix = {spare, data, COUNT, .salt = 0};
    CHECK(cuLaunchCooperativeKernel(device.mix, 2, 1, 1, MIX_THREADS, 1, 1, 0, stream,
                                    mix_parameters(&mix)));
}

static void launch_cooperative_by_attribute(void) {
    Mix mix = {spare, data, COUNT, .salt = 0};
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    CUlaunchConfig config = {2, 1, 1, MIX_THREADS, 1, 1, 0, stream, &attribute, 1};
    CHECK(cuLaunchKernelEx(&config, device.mix, mix_parameters(&mix), NULL));
}

CASE(cooperative_launches) {
    start();
    interrupt_with_cut(launch_cooperative);
    interrupt_with_cut(launch_cooperative_by_attribute);
}

/* The host plays the peer, and answers only once the kernel is running. */
static void meet_a_peer(void) {
    volatile unsigned *mine = &flags[0];
    volatile unsigned *peer = &flags[1];
    turn++;
    CHECK(cuLaunchKernel(find_kernel(device.module, "ncclDevKernel_Meet"), 1, 1, 1, 1, 1, 1, 0,
                         stream, (void *[]){&mine, &peer, &turn}, NULL));
    EXPECT_NONE_HELD();
    while (*mine != turn)
        sched_yield();
    *peer = turn;
}

CASE(collective_that_waits_for_a_peer) {
    start_independent();
    interrupt(meet_a_peer);
}

/* The watchdog may strike before the test has looked, so this goes on until it has not. */
CASE(host_spins_without_another_call) {
    setenv("TGSHIM_HOLD_US", "20000", 1);
    start_independent();
    unsigned seen_held = 0;
    for (turn = 1; turn < 20 || (shim_loaded() && seen_held < 2); turn++) {
        EXPECT(turn < 1000);
        CHECK(cuLaunchKernel(find_kernel(device.module, "raise_flag"), 1, 1, 1, 1, 1, 1, 0, stream,
                             (void *[]){&flags, &turn}, NULL));
        if (turn % 8 == 0) {
            seen_held += held_ops() > 0;
            while (*flags != turn)
                sched_yield();
            usleep(60000); /* long enough for the watchdog to park */
        }
        advance(5);
        CHECK(cuStreamSynchronize(stream));
        if (turn == 19)
            print_device(data);
    }
}

/* Other contexts and devices. */

static Device other;
static CUdeviceptr remote;

static void visit_other_context(void) {
    CHECK(cuMemcpyPeer(remote, other.context, data, device.context, BYTES));
    EXPECT_NONE_HELD();
    CHECK(cuCtxPushCurrent(other.context));
    for (unsigned launch = 0; launch < 3; launch++)
        launch_mix(other.mix, NULL, (Mix){remote, remote, COUNT, .salt = launch});
    CHECK(cuCtxSynchronize());
    CHECK(cuCtxPopCurrent(NULL));
    CHECK(cuMemcpyPeerAsync(spare, device.context, remote, other.context, BYTES, stream));
}

static void open_other(int ordinal) {
    start();
    other = open_private(ordinal);
    remote = new_floats(COUNT, 3);
    CHECK(cuCtxSetCurrent(device.context));
}

static void fetch_from_other_context(void) {
    CHECK(cuMemcpyPeerAsync(data, device.context, remote, other.context, BYTES / 2, stream));
}

CASE(two_contexts) {
    open_other(0);
    interrupt(visit_other_context);
    interrupt_with_cut(fetch_from_other_context);
}

CASE(two_devices) {
    open_other(1);
    interrupt(visit_other_context);
}

/* The held ops belong to a context that is no longer current, and then to none that is. */
CASE(submitted_from_another_context) {
    open_other(0);
    CUcontext current = NULL;
    for (unsigned pass = 0; pass < 2; pass++) {
        hold();
        CHECK(cuCtxSetCurrent(pass ? NULL : other.context));
        printf("%d\n", cuCtxSynchronize());
        CHECK(cuCtxGetCurrent(&current));
        EXPECT(current == (pass ? NULL : other.context));
        CHECK(cuCtxSetCurrent(device.context));
        print_device(data);
    }
}

/* Cold launches are recorded without their context, so the first trace here is a false one.
 * Finding that out must serve for every stage of the pipeline at once. */
CASE(second_context_first_used_in_the_middle_of_cold_launches) {
    open_other(0);
    CUlibrary library = NULL;
    CHECK(cuLibraryLoadData(&library, kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cuLibraryGetKernel((CUkernel *)&device.mix, library, "mix"));
    for (unsigned pass = 0; pass <= WARM_PASSES; pass++) {
        for (unsigned stage = 0; stage < 8; stage++) {
            CUdeviceptr own = stage % 2 ? remote : data;
            Mix mix = {own, own, COUNT, .salt = pass};
            CHECK(cuCtxSetCurrent(stage % 2 ? other.context : device.context));
            for (unsigned launch = 0; launch < 4; launch++) {
                CHECK(cuLaunchKernel(device.mix, 1, 1, 1, 8 + stage, 1, 1, 0, NULL,
                                     mix_parameters(&mix), NULL));
                if (launch == 1 && pass == WARM_PASSES)
                    EXPECT_HELD();
            }
        }
        print_device(remote);
        CHECK(cuCtxSetCurrent(device.context));
        print_device(data);
    }
}

/* One CUkernel and the legacy stream: only the current context tells the launches apart. */
CASE(one_kernel_handle_in_two_contexts) {
    open_other(0);
    CUlibrary library = NULL;
    CHECK(cuLibraryLoadData(&library, kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cuLibraryGetKernel((CUkernel *)&device.mix, library, "mix"));
    hold();
    CHECK(cuCtxSetCurrent(other.context));
    for (unsigned launch = 0; launch < 4; launch++)
        launch_mix(device.mix, NULL, (Mix){remote, remote, COUNT, .salt = launch});
    print_device(remote);
    CHECK(cuCtxSetCurrent(device.context));
    print_device(data);
}

/* A submission may block until the other context's kernel has been launched, so none may be made
 * under a lock that this launch needs. */
CASE(collectives_in_two_contexts_end_all_holding) {
    open_other(0);
    flags = new_pinned(2 * sizeof *flags);
    hold();
    meet_a_peer();
    Device first = device;
    device = other;
    CHECK(cuCtxSetCurrent(other.context));
    meet_a_peer();
    device = first;
    CHECK(cuCtxSetCurrent(device.context));
    steps(2 * WARM_PASSES);
    step_head();
    EXPECT_NONE_HELD();
    print_device(data);
}
