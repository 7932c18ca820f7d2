/* Throughout, REASON_PENDING means that the worker was interrupted, and that no entry of the store
 * may be touched again. What is used outside the gate is always the worker's own copy. */
#include "pointwise/certify/build.h"

#include "driver/real.h"
#include "options.h"
#include "pointwise/certify/cache.h"
#include "pointwise/certify/certify.h"
#include "pointwise/certify/compiler.h"
#include "pointwise/certify/origin.h"
#include "pointwise/certify/probe.h"
#include "pointwise/certify/verify.h"
#include "pointwise/certify/worker.h"
#include "report/events.h"

#include <inttypes.h>
#include <stdio.h>

/* Starting NVRTC costs as much as several probes, so they are compiled together. */
enum { MAX_PROBES = 32 };

typedef struct {
    CUcontext context;
    int arch;
    char setting[320]; /* all that a verdict depends on besides its subject */
} Target;

static Reason back_inside(Reason outcome) {
    return worker_step_in() ? outcome : REASON_PENDING;
}

static Reason find_target(CUcontext context, Target *target) {
    static bool prepared;
    static uint64_t own_build;
    Device *entered = device_enter(context);
    if (!entered)
        return REASON_UNTESTED;
    Device device = *entered;
    device_leave();

    worker_step_out();
    const char *compiler = compiler_open(device.driver_version, device.arch);
    if (compiler && !prepared) {
        cache_choose(options.cache_dir);
        own_build = origin_of_address(build_step);
        prepared = true;
    }
    *target = (Target){.context = context, .arch = device.arch};
    snprintf(target->setting, sizeof target->setting, "tgshim %016" PRIx64 ", %s, NVRTC %s\n",
             own_build, device.identity, compiler ? compiler : "");
    return back_inside(compiler ? REASON_NONE : REASON_NO_NVRTC);
}

/* NULL, for lack of memory or of an origin, means that the disk is not used. */
static char *disk_key(const Target *target, bool cacheable, const char *subject, uint64_t variant) {
    char *key;
    if (!cacheable || asprintf(&key, "%s%016" PRIx64 " %s", target->setting, variant, subject) < 0)
        return NULL;
    return key;
}

/* REASON_NONE for a hit, and REASON_UNTESTED for a miss. */
static Reason recall(const char *key, CacheEntry *entry) {
    *entry = (CacheEntry){0};
    if (!key)
        return REASON_UNTESTED;
    worker_step_out();
    return back_inside(cache_read(key, entry) ? REASON_NONE : REASON_UNTESTED);
}

static Reason remember(const char *key, const CacheEntry *entry) {
    worker_step_out();
    if (key)
        cache_write(key, entry);
    return back_inside(REASON_NONE);
}

static Reason compile(const Target *target, const char *source, Compiled *compiled) {
    *compiled = (Compiled){0};
    if (!source)
        return REASON_NO_MEMORY;
    worker_step_out();
    return back_inside(compiler_run(source, target->arch, compiled));
}

static void settle_formula(Certificate *certificate, const Verdict *verdict, bool cached) {
    report_verdict(op_name(&certificate->model), false, verdict->reason, cached, verdict->detail);
    certificate->candidate = verdict->candidate;
    certificate->state = verdict->reason;
}

static Reason recall_formula(const Target *target, Certificate *certificate) {
    CacheEntry entry;
    char *key = disk_key(target, certificate->cacheable, certificate->key, 0);
    Reason outcome = recall(key, &entry);
    if (!outcome && entry.candidate < certificate->subject.formula->candidate_count)
        settle_formula(certificate, &(Verdict){entry.verdict, entry.candidate, ""}, true);
    free(entry.cubin);
    free(key);
    return outcome;
}

/* Loads `cubin` as the device's probes, in place of any before. NULL only unloads. */
static bool replace_probes(const Target *target, const void *cubin) {
    Device *device = device_enter(target->context);
    if (!device)
        return false;
    if (device->probes)
        real.cuModuleUnload(device->probes);
    CUmodule module;
    device->probes = cubin && !real.cuModuleLoadData(&module, cubin) ? module : NULL;
    device_leave();
    return device->probes;
}

static Reason try_formula(const Target *target, Certificate *certificate, uint32_t place) {
    Verdict verdict = {REASON_UNTESTED, 0, "the probe did not load"};
    Device *device = device_enter(target->context);
    if (device) {
        Kernel *probe = probe_kernel(device, place);
        if (probe) {
            verdict = certify_formula(device, certificate, probe);
            kernel_free(probe);
        }
        device_leave();
    }
    if (verdict.reason == REASON_PENDING)
        return REASON_PENDING;
    settle_formula(certificate, &verdict, false);

    char *key = disk_key(target, certificate->cacheable, certificate->key, 0);
    Reason outcome = remember(key, &(CacheEntry){verdict.reason, verdict.candidate, NULL, 0});
    free(key);
    return outcome;
}

/* Returns REASON_NONE once each has a verdict. */
static Reason try_formulas(const Target *target, Certificate **batch, uint32_t count) {
    Compiled compiled;
    char *source = probes_source(batch, count);
    Reason outcome = compile(target, source, &compiled);
    free(source);
    if (!outcome && !replace_probes(target, compiled.cubin))
        outcome = REASON_COMPILE_FAILED;
    free(compiled.cubin);

    if (outcome == REASON_PENDING)
        return outcome;
    if (outcome && count > 1) { /* one bad row must not take the others with it */
        outcome = try_formulas(target, batch, count / 2);
        return outcome ? outcome : try_formulas(target, batch + count / 2, count - count / 2);
    }
    if (outcome) {
        Verdict verdict = {.reason = outcome};
        snprintf(verdict.detail, sizeof verdict.detail, "%s", compiled.problem);
        settle_formula(batch[0], &verdict, false);
        return REASON_NONE;
    }
    for (uint32_t place = 0; place < count && !outcome; place++)
        outcome = try_formula(target, batch[place], place);
    if (!outcome)
        replace_probes(target, NULL);
    return outcome;
}

static void settle_formulas(const Target *target, Certificate **batch, uint32_t count) {
    uint32_t unknown = 0;
    for (uint32_t index = 0; index < count; index++) {
        if (recall_formula(target, batch[index]) == REASON_PENDING)
            return;
        if (batch[index]->state == REASON_PENDING)
            batch[unknown++] = batch[index];
    }
    if (unknown)
        try_formulas(target, batch, unknown);
}

/* Gives the kernel its code, if that loads and, unless it is `trusted`, certifies. */
static Verdict load_kernel(FusedKernel *kernel, const void *cubin, size_t size, bool trusted) {
    if (!store_has_room(size))
        return (Verdict){REASON_LIMIT, 0, "too much code is loaded"};
    Verdict verdict = {REASON_COMPILE_FAILED, 0, "the driver did not load it"};
    Device *device = device_enter(kernel->order.context);
    if (!device)
        return verdict;
    CUmodule module;
    if (real.cuModuleLoadData(&module, cubin) == CUDA_SUCCESS) {
        Kernel *code = device_kernel(module, kernel->order.entry);
        if (code)
            verdict = trusted ? (Verdict){0} : certify_fused(device, &kernel->order, code);
        if (!verdict.reason) {
            kernel->code = code;
            kernel->code_bytes = size;
        } else {
            if (code)
                kernel_free(code);
            real.cuModuleUnload(module);
        }
    }
    device_leave();
    return verdict;
}

static void settle_kernel(FusedKernel *kernel, const Verdict *verdict, bool cached,
                          const char *key) {
    if (options.verify && !verdict->reason) {
        verify_prepare(kernel->order.context);
        kernel->disk_key = key ? strdup(key) : NULL;
    }
    report_verdict(kernel->order.id, true, verdict->reason, cached, verdict->detail);
    store_settle(kernel, verdict->reason);
}

/* REASON_UNTESTED if the disk has nothing that the driver will load. */
static Reason recall_kernel(FusedKernel *kernel, const char *source, const char *key) {
    CacheEntry entry;
    Reason outcome = recall(key, &entry);
    if (!outcome) {
        Verdict verdict = {.reason = entry.verdict};
        if (!verdict.reason)
            verdict.reason = REASON_COMPILE_FAILED;
        if (!entry.verdict && entry.cubin)
            verdict = load_kernel(kernel, entry.cubin, entry.size, true);
        if (verdict.reason == REASON_COMPILE_FAILED) {
            outcome = REASON_UNTESTED;
        } else {
            report_code(kernel->order.id, source, true, 0);
            settle_kernel(kernel, &verdict, true, key);
        }
    }
    free(entry.cubin);
    return outcome;
}

static void make_kernel(const Target *target, FusedKernel *kernel, const char *source,
                        const char *key) {
    Compiled compiled;
    Verdict verdict = {.reason = compile(target, source, &compiled)};
    if (verdict.reason != REASON_PENDING)
        report_code(kernel->order.id, source, false, compiled.took_ns);
    if (verdict.reason)
        snprintf(verdict.detail, sizeof verdict.detail, "%s", compiled.problem);
    else if (compiled.spills)
        verdict.reason = REASON_SPILLS;
    else
        verdict = load_kernel(kernel, compiled.cubin, compiled.size, false);

    if (verdict.reason != REASON_PENDING) {
        settle_kernel(kernel, &verdict, false, key);
        remember(key, &(CacheEntry){verdict.reason, 0, compiled.cubin, compiled.size});
    }
    free(compiled.cubin);
}

static void build_kernel(const Target *target, FusedKernel *kernel) {
    char *source = fused_source(&kernel->order);
    if (!source) {
        store_settle(kernel, REASON_NO_MEMORY);
        return;
    }
    char *key =
        disk_key(target, kernel->cacheable, kernel->key, hash_bytes(source, strlen(source)));
    if (recall_kernel(kernel, source, key) == REASON_UNTESTED)
        make_kernel(target, kernel, source, key);
    free(key);
    free(source);
}

static bool has_refused_ingredient(const Order *order) {
    for (uint32_t index = 0; index < order->ingredient_count; index++) {
        Reason state = order->ingredients[index].certificate->state;
        if (state != REASON_NONE && state != REASON_PENDING)
            return true;
    }
    return false;
}

void build_step(FusedKernel *kernel) {
    Target target;
    Reason outcome = has_refused_ingredient(&kernel->order)
                         ? REASON_INGREDIENT
                         : find_target(kernel->order.context, &target);
    if (outcome) {
        if (outcome != REASON_PENDING)
            store_settle(kernel, outcome);
        return;
    }
    Certificate *batch[MAX_PROBES];
    uint32_t count = store_unsettled(kernel, batch, MAX_PROBES);
    if (count)
        settle_formulas(&target, batch, count);
    else
        build_kernel(&target, kernel);
}
