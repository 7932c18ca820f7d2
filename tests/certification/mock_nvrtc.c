/* Stands where an NVRTC would, to show which one the search takes. It compiles nothing. Its version
 * is the digits that end its file name (libnvrtc.so.12 is 12.0), and it knows the architectures
 * from 50 up to MOCK_NEWEST_ARCH, or 120. */
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCH = 50 };

nvrtcResult nvrtcVersion(int *major, int *minor) {
    Dl_info place;
    dladdr(nvrtcVersion, &place);
    *major = (int)strtol(strrchr(place.dli_fname, '.') + 1, NULL, 10);
    *minor = 0;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    const char *newest = getenv("MOCK_NEWEST_ARCH");
    *count = (newest ? (int)strtol(newest, NULL, 10) : 120) - OLDEST_ARCH + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *archs) {
    int count;
    nvrtcGetNumSupportedArchs(&count);
    for (int index = 0; index < count; index++)
        archs[index] = OLDEST_ARCH + index;
    return NVRTC_SUCCESS;
}
