/* Runs a launch: which block and which warp go next.
 *
 * A block runs until it ends. Only if it spins on memory do others become resident beside it. The
 * orders are shuffled by the seed and the launch's shape, and never by a clock or an address. */
#include "machine.h"
#include "workspace.h"

#include <fenv.h>
#include <time.h>

enum {
    MAX_RESIDENT = 4224, /* as on an H100 */
    WAVE = 32,           /* blocks that wait for earlier ones are shuffled within this many */
    IDLE_ROUNDS_BEFORE_SLEEP = 64,
    SLEEP_NS = 50000,
    DYNAMIC_SHARED_ALIGNMENT = 16,
};

static uint64_t mix(uint64_t state, uint64_t value) { /* splitmix64 */
    state = (state ^ value) + 0x9e3779b97f4a7c15;
    state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
    state = (state ^ state >> 27) * 0x94d049bb133111eb;
    return state ^ state >> 31;
}

/* The item that takes the `turn`th of `count` turns: a bijection on the next power of two, applied
 * until it lands in range. */
static uint64_t shuffled(uint64_t turn, uint64_t count, uint64_t key) {
    if (count < 2)
        return 0;
    unsigned width = 64 - __builtin_clzll(count - 1);
    uint64_t mask = UINT64_MAX >> (64 - width);
    do {
        turn = (turn * (key >> 16 | 1) + key) & mask;
        turn ^= turn >> (width + 1) / 2;
        turn = (turn * (key >> 32 | 1) + (key >> 48)) & mask;
    } while (turn >= count);
    return turn;
}

static void split_index(uint64_t linear, const uint32_t shape[3], uint32_t index[3]) {
    for (int axis = 0; axis < 3; axis++) {
        index[axis] = linear % shape[axis];
        linear /= shape[axis];
    }
}

static void add_warp(struct run *run, struct block *block, uint32_t index, uint32_t lanes) {
    if (!lanes)
        return;
    struct warp *warp = &block->warps[block->warp_count++];
    memset(warp, 0, offsetof(struct warp, paths));
    warp->run = run;
    warp->block = block;
    warp->index = index;
    warp->live = lanes;
    block->live_warps++;
    block->cluster->live_warps++;
}

/* Lanes in lockstep all load before any stores, which would hide a race on a few elements. So the
 * grid's first warp runs as two, with its lanes dealt at random, unless they may rely on lockstep.
 */
static void fill_block(struct run *run, struct block *block, bool is_first) {
    uint32_t warps = (run->threads_per_block + LANES - 1) / LANES;
    block->warps = ptx_allocate(run->workspace, (warps + 1) * sizeof(struct warp));
    block->shared =
        memset(ptx_allocate(run->workspace, run->shared_bytes), POISON, run->shared_bytes);
    for (uint32_t index = 0; index < warps; index++) {
        uint32_t rest = run->threads_per_block - index * LANES;
        uint32_t lanes = rest < LANES ? (1U << rest) - 1 : ALL_LANES;
        uint32_t apart =
            is_first && !index && !run->program->lanes_cooperate ? mix(run->key, 1) : 0;
        add_warp(run, block, index, lanes & ~apart);
        add_warp(run, block, index, lanes & apart);
    }
}

static struct cluster *make_cluster(struct run *run, uint64_t number) {
    size_t bytes = sizeof(struct cluster) + run->blocks_per_cluster * sizeof(struct block);
    struct cluster *cluster = memset(ptx_allocate(run->workspace, bytes), 0, bytes);
    uint32_t position[3];
    split_index(number, run->clusters, position);
    cluster->key = mix(run->key, number);
    for (uint32_t rank = 0; rank < run->blocks_per_cluster; rank++) {
        struct block *block = &cluster->blocks[rank];
        block->cluster = cluster;
        split_index(rank, run->cluster_shape, block->index_in_cluster);
        for (int axis = 0; axis < 3; axis++)
            block->index[axis] =
                position[axis] * run->cluster_shape[axis] + block->index_in_cluster[axis];
        fill_block(run, block, !number && !rank);
    }
    return cluster;
}

static void recycle_cluster(struct run *run, struct cluster *cluster) {
    for (uint32_t rank = 0; rank < run->blocks_per_cluster; rank++) {
        ptx_recycle(run->workspace, cluster->blocks[rank].shared);
        ptx_recycle(run->workspace, cluster->blocks[rank].warps);
    }
    ptx_recycle(run->workspace, cluster);
}

/* Gives each warp one turn, and returns whether any of them spins. */
static bool advance_block(struct block *block, uint64_t key) {
    bool spins = false;
    for (uint32_t turn = 0; turn < block->warp_count; turn++) {
        struct warp *warp = &block->warps[shuffled(turn, block->warp_count, key)];
        if (warp->live && !warp->barrier)
            spins |= ptx_advance_warp(warp);
    }
    return spins;
}

static _Noreturn void fail_deadlock(const struct cluster *cluster) {
    const struct block *block = cluster->blocks;
    while (!block->live_warps)
        block++;
    const struct warp *warp = block->warps;
    while (!warp->live)
        warp++;
    ptx_fail(warp, warp->paths[0].next, __builtin_ctz(warp->paths[0].lanes), PTX_FAULT_TRAP,
             "deadlock");
}

/* Returns whether the cluster has ended. If not, it spins. */
static bool advance_cluster(struct run *run, struct cluster *cluster) {
    while (cluster->live_warps) {
        uint64_t releases = run->releases, key = cluster->key = mix(cluster->key, 0);
        bool spins = false;
        for (uint32_t turn = 0; turn < run->blocks_per_cluster; turn++)
            spins |=
                advance_block(&cluster->blocks[shuffled(turn, run->blocks_per_cluster, key)], key);
        if (spins)
            return false;
        if (cluster->live_warps && releases == run->releases)
            fail_deadlock(cluster);
    }
    recycle_cluster(run, cluster);
    return true;
}

/* Returns whether anything happened that a spinning warp could be waiting for. */
static bool advance_resident(struct run *run) {
    uint64_t before = run->changes + run->result->bytes_stored;
    size_t count = run->resident.count, kept = 0;
    for (size_t index = 0; index < count; index++)
        if (!advance_cluster(run, run->resident.at[index]))
            run->resident.at[kept++] = run->resident.at[index];
    run->resident.count = kept;
    return kept < count || before != run->changes + run->result->bytes_stored;
}

static void run_grid(struct run *run) {
    uint64_t count = (uint64_t)run->clusters[0] * run->clusters[1] * run->clusters[2];
    uint64_t wave = run->program->polls ? WAVE : count;
    unsigned idle_rounds = 0;
    for (uint64_t admitted = 0; admitted < count || run->resident.count;) {
        /* Doubling the resident blocks keeps the turns that they spend spinning linear. */
        for (size_t room = run->resident.count + 1;
             room && admitted < count &&
             (run->resident.count < MAX_RESIDENT || run->launch->cooperative);
             room--, admitted++) {
            uint64_t first = admitted / wave * wave,
                     size = count - first < wave ? count - first : wave;
            APPEND(run->resident,
                   make_cluster(run, first + shuffled(admitted - first, size, run->key)));
        }
        idle_rounds = advance_resident(run) ? 0 : idle_rounds + 1;
        if (idle_rounds > IDLE_ROUNDS_BEFORE_SLEEP)
            nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
    }
}

static void prepare(struct run *run) {
    const struct ptx_launch *launch = run->launch;
    const struct ptx_kernel_info *info = &run->kernel->info;
    run->key = launch->seed;
    run->blocks_per_cluster = run->threads_per_block = 1;
    for (int axis = 0; axis < 3; axis++) {
        run->cluster_shape[axis] = launch->cluster[axis] ?: info->cluster[axis] ?: 1;
        run->clusters[axis] = launch->grid[axis] / run->cluster_shape[axis];
        run->blocks_per_cluster *= run->cluster_shape[axis];
        run->threads_per_block *= launch->block[axis];
        run->key = mix(run->key, (uint64_t)launch->grid[axis] << 32 | launch->block[axis]);
    }
    run->lane_order = mix(run->key, 2) % LANES;
    run->dynamic_shared_start = round_up(run->program->shared_bytes, DYNAMIC_SHARED_ALIGNMENT);
    run->shared_bytes = run->dynamic_shared_start + launch->dynamic_shared_bytes;
    run->params = ptx_allocate(run->workspace, info->param_bytes);
    if (info->param_bytes)
        memcpy(run->params, launch->params, info->param_bytes);
}

/* Apart from its caller, so that no variable that changes lives across the jump. */
static __attribute__((noinline)) void run_until_fault(struct run *run) {
    if (!setjmp(run->fault))
        run_grid(run);
}

void ptx_run_program(struct ptx_kernel *kernel, const struct ptx_launch *launch,
                     struct ptx_result *result) {
    struct run run = {.kernel = kernel,
                      .program = kernel->program,
                      .launch = launch,
                      .result = result,
                      .workspace = ptx_borrow_workspace()};
    fenv_t callers; /* which may flush subnormal numbers, as PyTorch can be told to */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    prepare(&run);
    run_until_fault(&run);
    fesetenv(&callers);
    free(run.resident.at);
    ptx_recycle(run.workspace, run.params);
    ptx_return_workspace(run.workspace);
}
