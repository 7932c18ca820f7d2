/* Fork, exec, signals and every way of ending, with ops held or a compile under way. */
#include "case.h"
#include "tests/driver/support/tensors.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

/* The child inherits the held ops, and must neither submit them nor wait for a lost thread. */
static void fork_a_worker(void) {
    int child = fork();
    if (child == 0) {
        report_allocation(spare, COUNT);
        report_free(spare, COUNT);
        TELL_SHIM(tgshim_pause);
        TELL_SHIM(tgshim_mark_step);
        TELL_SHIM(tgshim_resume);
        EXPECT(cuCtxSynchronize() != CUDA_SUCCESS);
        exit(0);
    }
    EXPECT(wait_for(child) == 0);
}

CASE(fork_with_ops_held) {
    start();
    interrupt(fork_a_worker);
}

CASE(fork_before_cuda_starts) {
    int child = fork();
    if (child != 0) {
        EXPECT(wait_for(child) == 0);
        return;
    }
    start();
    hold();
    print_device(data);
}

static atomic_bool finished;

static void *fork_again_and_again(void *unused) {
    for (unsigned forks = 0; forks < 20; forks++)
        fork_a_worker();
    finished = true;
    return unused;
}

/* Some of these forks find the shim's locks taken. */
CASE(fork_while_another_thread_launches) {
    start();
    hold();
    print_device(data);
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, fork_again_and_again, NULL) == 0);
    while (!finished)
        steps(1);
    EXPECT(pthread_join(thread, NULL) == 0);
}

CASE(exec_with_ops_held) {
    start();
    hold();
    if (!case_arguments[0])
        become_case("exec_with_ops_held", "again");
    print_device(data);
}

static void print_at_exit(void) {
    steps(WARM_PASSES);
    step_head();
    print_device(data);
}

/* Registered after CUDA has started, so it runs before the driver's own clean-up. */
CASE(launches_from_an_exit_handler) {
    start();
    atexit(print_at_exit);
    hold();
}

/* test_cases.py checks that these ops ran. */
CASE(exit_with_ops_held) {
    start();
    hold();
    puts("leaving");
}

static void leave(void) {
    puts("leaving");
    exit(0);
}

CASE(exit_from_another_thread) {
    start();
    hold();
    on_another_thread(leave);
}

CASE(thread_ends_with_ops_held) {
    start();
    on_another_thread(hold);
    print_device(data);
}

/* Many different chains keep the compiler's thread busy long after this returns. */
static void start_compiling(void) {
    setenv("TGSHIM_COMPILE", "async", 1);
    forgo_cache();
    start();
    load_tensor_kernels();
    for (unsigned pass = 0; pass < WARM_PASSES; pass++) {
        for (unsigned chain = 0; chain < 12; chain++) {
            advance(1);
            launch_flat(stream, ADD + chain % 4, COUNT, spare, data, data, 0.5F);
            launch_flat(stream, ADD + chain / 4, COUNT, data, spare, spare, 0.25F);
        }
        print_device(data);
    }
    advance(1);
    EXPECT_HELD();
}

/* Ends a child at several points of its compiles, and prints how it ended. */
static void end_while_compiling(void (*end)(void)) {
    for (unsigned delay_ms = 0; delay_ms < 100; delay_ms += 45) {
        int child = fork();
        if (child == 0) {
            start_compiling();
            usleep(shim_loaded() ? delay_ms * 1000 : 0);
            end();
        }
        printf("%d\n", wait_for(child));
    }
    start();
    hold();
    print_device(data);
}

static void end_at_once(void) {
    _exit(3);
}

static void end_by_signal(void) {
    kill(getpid(), SIGTERM);
    pause();
}

static void fork_and_leave(void) {
    fork_a_worker();
    leave();
}

CASE(exit_during_a_compile) {
    end_while_compiling(leave);
}

CASE(immediate_exit_during_a_compile) {
    end_while_compiling(end_at_once);
}

CASE(signal_during_a_compile) {
    end_while_compiling(end_by_signal);
}

CASE(fork_during_a_compile) {
    end_while_compiling(fork_and_leave);
}

static void exit_on_signal(int number) {
    (void)number;
    exit(0); /* NOLINT(bugprone-signal-handler): programs do this */
}

/* The handler calls exit() on a thread that may be inside the shim, holding its lock. */
CASE(exit_from_a_signal_handler) {
    for (unsigned attempt = 0; attempt < 10; attempt++) {
        int child = fork();
        if (child == 0) {
            start();
            hold();
            signal(SIGALRM, exit_on_signal);
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500 + attempt * 37},
                      NULL);
            for (;;)
                TELL_SHIM(tgshim_mark_step);
        }
        printf("%d\n", wait_for(child));
    }
    start();
    hold();
    print_device(data);
}

/* A program that blocks a signal and waits for it must get it: none of our threads may take it. */
CASE(signals_stay_with_the_program) {
    sigset_t signals;
    int number = 0;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    start_compiling();
    kill(getpid(), SIGUSR1);
    EXPECT(sigwait(&signals, &number) == 0 && number == SIGUSR1);
    print_device(data);
}

static void handler_with_details(int number, siginfo_t *details, void *context) {
    (void)number, (void)details, (void)context;
}

static struct rlimit stack_limit;

static void expect_own_handlers_and_limit(void) {
    const int numbers[] = {SIGINT, SIGTERM, SIGXFSZ};
    struct sigaction action;
    struct rlimit limit;
    for (size_t at = 0; at < COUNT_OF(numbers); at++) {
        EXPECT(sigaction(numbers[at], NULL, &action) == 0);
        EXPECT(action.sa_sigaction == handler_with_details);
        EXPECT((action.sa_flags & (SA_SIGINFO | SA_RESTART)) == SA_SIGINFO);
    }
    EXPECT(getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur == stack_limit.rlim_cur);
}

static void *watch_handlers_and_limit(void *unused) {
    for (; !finished; usleep(500))
        expect_own_handlers_and_limit();
    return unused;
}

/* Left to itself, NVRTC replaces these handlers and lifts that limit for as long as it compiles. */
CASE(compiles_leave_the_process_alone) {
    struct sigaction action = {.sa_sigaction = handler_with_details, .sa_flags = SA_SIGINFO};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
    getrlimit(RLIMIT_STACK, &stack_limit);
    forgo_cache();
    start();
    load_tensor_kernels();
    srand(1);

    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, watch_handlers_and_limit, NULL) == 0);
    for (unsigned pass = 0; pass < WARM_PASSES + 2; pass++) {
        advance(2);
        launch_flat(stream, MUL_SCALAR, COUNT, spare, data, 0, (float)(rand() % 9));
        launch_flat(stream, ADD, COUNT, data, data, spare, 1);
        print_device(data);
    }
    finished = true;
    EXPECT(pthread_join(thread, NULL) == 0);
    expect_own_handlers_and_limit();
}

typedef struct {
    unsigned index;
    uint64_t hash;
} Worker;

static void *work(void *argument) {
    Worker *worker = argument;
    CHECK(cuCtxSetCurrent(device.context));
    CUstream own = worker->index % 2 ? new_stream(CU_STREAM_NON_BLOCKING) : NULL;
    CUdeviceptr first = new_floats(COUNT, worker->index);
    CUdeviceptr second = new_floats(COUNT, 9);
    for (unsigned pass = 0; pass < 150; pass++) {
        launch_mix(device.mix, own, (Mix){first, second, COUNT, .salt = pass});
        launch_flat(own, MUL_SCALAR, COUNT, second, first, 0, 0.5F);
        launch_flat(own, ADD, COUNT, first, first, second, 1);
        launch_mix(device.other_mix, own, (Mix){second, first, COUNT, .salt = pass});
        CHECK(cuStreamSynchronize(own));
    }
    worker->hash = hash_device(0, second, COUNT);
    CHECK(cuMemFree(first));
    return NULL;
}

/* With the watchdog, the compiler and the policy all at work too. */
CASE(many_threads_at_once) {
    start();
    load_tensor_kernels();
    hold();
    pthread_t threads[4];
    Worker workers[COUNT_OF(threads)];
    for (unsigned index = 0; index < COUNT_OF(threads); index++) {
        workers[index].index = index;
        EXPECT(pthread_create(&threads[index], NULL, work, &workers[index]) == 0);
    }
    for (unsigned index = 0; index < COUNT_OF(threads); index++) {
        EXPECT(pthread_join(threads[index], NULL) == 0);
        print_hash(workers[index].hash);
    }
}

static volatile unsigned *gate;

static void *wait_at_the_gate(void *gated) {
    CHECK(cuCtxSetCurrent(device.context));
    CHECK(cuStreamSynchronize(gated));
    return NULL;
}

/* One thread waits for work that only another one's later launches allow to finish. */
CASE(launches_while_another_thread_waits) {
    start();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUstream gated = new_stream(CU_STREAM_NON_BLOCKING);
    gate = new_pinned(sizeof *gate);
    hold();
    CHECK(cuStreamWaitValue32(gated, (CUdeviceptr)gate, 1, CU_STREAM_WAIT_VALUE_GEQ));
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, wait_at_the_gate, gated) == 0);
    usleep(20000);
    steps(WARM_PASSES);
    CHECK(cuStreamWriteValue32(stream, (CUdeviceptr)gate, 1, 0));
    EXPECT(pthread_join(thread, NULL) == 0);
    print_device(data);
}

/* A real driver may not load code while a stream waits, and only this thread can end the wait. */
CASE(compile_while_a_stream_waits_for_the_host) {
    setenv("TGSHIM_COMPILE", "async", 1);
    start();
    load_tensor_kernels();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    gate = new_pinned(sizeof *gate);
    for (unsigned pass = 1; pass <= 12; pass++) {
        /* The first pass loads the program's own kernels. */
        CHECK(cuStreamWaitValue32(stream, (CUdeviceptr)gate, pass - (pass == 1),
                                  CU_STREAM_WAIT_VALUE_GEQ));
        advance(2);
        launch_flat(stream, MUL_SCALAR, COUNT, spare, data, 0, 3);
        launch_flat(stream, ADD, COUNT, data, data, spare, 1);
        usleep(10000);
        advance(1);
        *gate = pass;
    }
    print_device(data);
}
