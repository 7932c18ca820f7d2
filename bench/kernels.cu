/* The kernels of the C benchmarks and probes. */

extern "C" __global__ void add(unsigned *counter, unsigned amount) {
    atomicAdd(counter, amount);
}

/* Keeps the device busy with a serial chain of arithmetic that the compiler cannot shorten. */
extern "C" __global__ void churn(unsigned *counter, unsigned rounds) {
    unsigned state = *counter | 1;
    for (unsigned round = 0; round < rounds; round++)
        state = (state ^ state >> 7) * 2654435761u;
    *counter += state != 0;
}

struct Wide {
    unsigned words[2000];
};

extern "C" __global__ void add_last(unsigned *counter, const __grid_constant__ Wide wide) {
    atomicAdd(counter, wide.words[1999]);
}

/* Declares 4 KB and reads only the start, as NCCL's kernels do. */
struct Padded {
    unsigned *counter;
    unsigned amount;
    char unused[4084];
};

extern "C" __global__ void add_padded(const __grid_constant__ Padded padded) {
    atomicAdd(padded.counter, padded.amount);
}

extern "C" __global__ void add_times_cluster(unsigned *counter, unsigned amount) {
    unsigned blocks;
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
    atomicAdd(counter, amount * blocks);
}
