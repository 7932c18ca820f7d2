/* What a driver newer than the shim's headers has, in the simulator that future.c is linked to. */
#ifndef TEST_FUTURE_H
#define TEST_FUTURE_H

#include <cuda.h>

enum { FUTURE_VERSION = 14000 };

/* Waits for the device. `sum` gets the weighted sum of the rest, which fill every argument
 * register and some of the stack. */
typedef CUresult FutureCall(double *sum, long int1, long int2, long int3, long int4, long int5,
                            long int6, double real1, double real2, double real3, double real4,
                            double real5, double real6, double real7, double real8, double real9);

#endif
