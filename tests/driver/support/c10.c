#include "c10.h"

static _Atomic int64_t balance;

void c10_report(void *block, int64_t bytes, size_t allocated, size_t reserved, uint16_t device) {
    (void)block, (void)allocated, (void)reserved, (void)device;
    balance += bytes;
}

int64_t c10_balance(void) {
    return balance;
}
