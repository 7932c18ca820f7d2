extern "C" __global__ void add(int *word, int value) {
    atomicAdd(word, value);
}

extern "C" __global__ void copy(int *to, const int *from) {
    *to = *from;
}

extern "C" __global__ void await(volatile int *flag, int *done) {
    while (!*flag) {
    }
    *done = 1;
}

struct Table {
    int words[8000];
};

extern "C" __global__ void last_of(int *to, const __grid_constant__ Table table) {
    *to = table.words[7999];
}
