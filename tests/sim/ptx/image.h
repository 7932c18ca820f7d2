/* The containers that CUDA code comes in: finds the PTX or the sm_90 cubin inside an image. */
#ifndef TGSIM_PTX_IMAGE_H
#define TGSIM_PTX_IMAGE_H

#include <stddef.h>

/* Looks through a fatbin's wrapper. Returns the image proper and its size, or NULL for a stranger.
 */
const void *ptx_image_identify(const void *image, size_t *size);

/* Both are the caller's to free. At most one is set: a cubin only where there is no PTX. */
struct contents {
    char *ptx;
    void *cubin;
};

struct contents ptx_image_unpack(const void *image, size_t size);

#endif
