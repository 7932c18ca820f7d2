/* Memory for one launch's blocks and frames. It is recycled, the most recently freed first, within
 * the launch and by later ones: fresh pages would cost more than running most kernels does. */
#ifndef TGSIM_PTX_WORKSPACE_H
#define TGSIM_PTX_WORKSPACE_H

#include <stddef.h>

enum { WORKSPACE_ALIGNMENT = 128 };

struct workspace *ptx_borrow_workspace(void);
/* Also frees whatever is still allocated from it, as after a fault. */
void ptx_return_workspace(struct workspace *workspace);

void *ptx_allocate(struct workspace *workspace, size_t size);
void ptx_recycle(struct workspace *workspace, void *memory);

#endif
