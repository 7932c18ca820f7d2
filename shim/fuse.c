#include "fuse.h"

bool fuse_candidate(const Token *token) {
    (void)token;
    return false;
}

bool fuse_run(FuseMemo **memo, const Run *run, Fused *result) {
    (void)memo, (void)run, (void)result;
    return false;
}

void fuse_memo_free(FuseMemo *memo) {
    (void)memo;
}
