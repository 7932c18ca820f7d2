#include "fuse.h"

void fuse_service(void) {}
void fuse_suspend(void) {}
void fuse_resume(void) {}
void fuse_forget(CUcontext context) {
    (void)context;
}
bool fuse_release_memory(void) {
    return false;
}
void fuse_finish(void) {}
