#include "workspace.h"

#include "alloc.h"

#include <stdatomic.h>
#include <stdbool.h>

enum { SIZE_CLASSES = 64, KEPT_WORKSPACES = 8, KEPT_BYTES = 256 << 20 };

struct piece {
    _Alignas(WORKSPACE_ALIGNMENT) struct piece *next_free;
    struct piece *next_made;
    unsigned size_class;
};

struct workspace {
    struct piece *free[SIZE_CLASSES], *made;
    size_t bytes, pieces_in_use;
};

/* No lock guards these, so that a forked child cannot inherit one that is held. */
static _Atomic(struct workspace *) idle[KEPT_WORKSPACES];

struct workspace *ptx_borrow_workspace(void) {
    for (size_t index = 0; index < KEPT_WORKSPACES; index++) {
        struct workspace *workspace = atomic_exchange(&idle[index], NULL);
        if (workspace)
            return workspace;
    }
    return zeroed(sizeof(struct workspace));
}

void ptx_return_workspace(struct workspace *workspace) {
    bool worth_keeping = !workspace->pieces_in_use && workspace->bytes <= KEPT_BYTES;
    for (size_t index = 0; worth_keeping && index < KEPT_WORKSPACES; index++) {
        struct workspace *vacant = NULL;
        if (atomic_compare_exchange_strong(&idle[index], &vacant, workspace))
            return;
    }
    while (workspace->made) {
        struct piece *piece = workspace->made;
        workspace->made = piece->next_made;
        free(piece);
    }
    free(workspace);
}

void *ptx_allocate(struct workspace *workspace, size_t size) {
    unsigned size_class = 64 - __builtin_clzll(size | 1);
    struct piece *piece = workspace->free[size_class];
    if (piece) {
        workspace->free[size_class] = piece->next_free;
    } else {
        piece = aligned(WORKSPACE_ALIGNMENT, sizeof *piece + (1ULL << size_class));
        *piece = (struct piece){.next_made = workspace->made, .size_class = size_class};
        workspace->made = piece;
        workspace->bytes += 1ULL << size_class;
    }
    workspace->pieces_in_use++;
    return piece + 1;
}

void ptx_recycle(struct workspace *workspace, void *memory) {
    struct piece *piece = (struct piece *)memory - 1;
    piece->next_free = workspace->free[piece->size_class];
    workspace->free[piece->size_class] = piece;
    workspace->pieces_in_use--;
}
