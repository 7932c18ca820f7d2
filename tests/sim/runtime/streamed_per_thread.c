#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include "streamed.c"
