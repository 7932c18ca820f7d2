/* A trial runs original kernels, and then a rival that claims to do the same, on equal copies of a
 * little scratch memory, and compares every byte of it.
 *
 * The caller only lays items out. From the items the trial knows what is read before it is written
 * (that gets test values, all else poison), the type of each result (a NaN may be another NaN), and
 * that no access leaves the scratch memory. A failure in any call fails the trial, so none needs
 * checking. */
#ifndef TGSHIM_POINTWISE_TRIAL_H
#define TGSHIM_POINTWISE_TRIAL_H

#include "pointwise/pointwise.h"

typedef struct Trial Trial;

/* Rounds count from 0 and differ in values and scalars. Vary the shapes with them. */
enum { TRIAL_ROUNDS = 4 };
uint32_t trial_round(const Trial *trial);

/* Scratch memory, aligned to 256 bytes, with guard bytes on both sides. */
enum { TRIAL_MAX_BYTES = 8 << 20 };
CUdeviceptr trial_reserve(Trial *trial, uint64_t bytes);

/* The value that a scalar takes in this round, given the one that the program passed. Each call
 * draws anew, so scalars that the kernel takes as one argument need one call. */
uint64_t trial_scalar(Trial *trial, ScalarType type, uint64_t live);

/* The next item in program order, to be run by the original kernel of the order's ingredient
 * number `ingredient`. `kept` is false if the rival may drop its store. */
void trial_original(Trial *trial, uint32_t ingredient, const Item *item, bool kept);

/* The rival's next launch. The op is copied. */
void trial_rival(Trial *trial, const Op *op);

#endif
