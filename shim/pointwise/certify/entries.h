/* The store's entries, as the worker thread sees them from inside its gate. What the comments do
 * not give to the worker or to a lock never changes once an entry is in the store. */
#ifndef TGSHIM_POINTWISE_ENTRIES_H
#define TGSHIM_POINTWISE_ENTRIES_H

#include "hash.h"
#include "pointwise/certify/store.h"

#include <stdatomic.h>

typedef struct {
    const Formula *formula;
    const Kernel *kernel;
    CUcontext context;
} Subject;

struct Certificate {
    Subject subject;
    Op model;
    Item sample;
    char *key;      /* the formula, its candidates and the build of the original kernel */
    bool cacheable; /* that build is known */
    _Atomic Reason state;
    uint32_t candidate; /* the worker's: the one that was certified */
    UT_hash_handle hh;
};

struct FusedKernel {
    Order order; /* with its own strings; the ingredients and the recipe go once it is settled */
    char *key;   /* all that makes two orders equal, but for the context */
    uint64_t key_hash;
    bool cacheable;
    _Atomic Reason state;
    struct FusedKernel *next;

    /* The worker's. `code` is set before the state first becomes REASON_NONE. */
    Kernel *code;
    size_t code_bytes;
    char *disk_key; /* kept only for TGSHIM_VERIFY, and taken when the kernel is retired */

    uint32_t checks; /* under verify.c's lock: how many are waiting for a verdict */
};

/* Set when there is something for fuse_service() to do. */
extern atomic_bool service_due;

/* The order that saves most, among those not settled. */
FusedKernel *store_hottest(void);

/* Lists the formulas that have no verdict: the kernel's own first, and then those of the other
 * orders in its context, so that one compile serves them all. */
uint32_t store_unsettled(const FusedKernel *kernel, Certificate **list, uint32_t capacity);

/* Whether the loaded code stays within its limit with so many bytes more. */
bool store_has_room(size_t code_bytes);

void store_settle(FusedKernel *kernel, Reason state);

/* The disk key of a kernel that TGSHIM_VERIFY has retired, once. The caller frees it. */
char *store_take_retired(void);

/* With the worker out: drops every certificate, and every kernel but those that are loaded in a
 * context other than `context`. An equal order finds those again. */
void store_forget(CUcontext context);

#endif
