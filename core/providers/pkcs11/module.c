#include "providers/pkcs11/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/fork.h"
#include "base/memory.h"

#define REBUILDING ((uint64_t)1 << 63)

/* Only ever added to, so it needs no lock that a fork could leave held. */
static _Atomic(kr_module *) loaded;

static kr_status remember(CK_FUNCTION_LIST *calls, const char *path, kr_module **out)
{
    kr_module *fresh = kr_alloc(sizeof *fresh);
    if (fresh == NULL || (fresh->path = kr_strdup(path)) == NULL) {
        kr_free(fresh);
        return kr_fail_memory();
    }
    fresh->calls = calls;
    fresh->next = atomic_load(&loaded);
    do {
        for (*out = fresh->next; *out != NULL; *out = (*out)->next) {
            if ((*out)->calls == calls) { /* Two paths may lead to one library. */
                kr_free(fresh->path);
                kr_free(fresh);
                return KR_OK;
            }
        }
    } while (!atomic_compare_exchange_strong(&loaded, &fresh->next, fresh));
    *out = fresh;
    return KR_OK;
}

/* Not through p11-kit's loader, which hides whether someone else has initialised the module. It stays loaded: many
 * modules leave threads or exit handlers behind. */
static kr_status load_path(const char *path, kr_module_list *out)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return kr_fail(KR_ERR_NOT_FOUND, "cannot load the PKCS#11 module: %s", dlerror());
    }
    CK_C_GetFunctionList get_calls = (CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList");
    if (get_calls == NULL) {
        dlclose(library);
        return kr_fail(KR_ERR_ARGUMENT, "\"%.200s\" is not a PKCS#11 module: it has no C_GetFunctionList", path);
    }
    CK_FUNCTION_LIST *calls = NULL;
    kr_module *module = NULL;
    KR_TRY(kr_cryptoki_status("C_GetFunctionList", get_calls(&calls)));
    KR_TRY(remember(calls, path, &module));
    for (size_t i = 0; i < out->count; i++) {
        if (out->modules[i] == module) {
            return KR_OK;
        }
    }
    out->modules[out->count++] = module;
    return KR_OK;
}

static kr_status load_registered(const char *wanted, kr_module_list *out)
{
    kr_status status = KR_OK;
    kr_builder names = {0};
    CK_FUNCTION_LIST **all = p11_kit_modules_load(NULL, P11_KIT_MODULE_UNMANAGED);
    for (size_t i = 0; all != NULL && all[i] != NULL && out->count < KR_MAX_MODULES && status == KR_OK; i++) {
        char *name = p11_kit_module_get_name(all[i]), *path = p11_kit_module_get_filename(all[i]);
        if (name != NULL && path != NULL) {
            kr_add_format(&names, "%s%s", names.len > 0 ? ", " : "", name);
            status = wanted == NULL || strcmp(name, wanted) == 0 ? load_path(path, out) : KR_OK;
        }
        free(name);
        free(path);
    }
    if (status == KR_OK && out->count == 0) {
        kr_add_text(&names, names.len > 0 ? "" : "none");
        status = kr_fail(KR_ERR_NOT_FOUND,
                         "no such PKCS#11 module; give module-path, or a module-name that p11-kit has: %.*s",
                         KR_SPAN_ARGS(kr_builder_span(&names)));
    }
    if (all != NULL) {
        p11_kit_modules_release(all);
    }
    kr_builder_release(&names);
    return status;
}

kr_status kr_modules_load(const P11KitUri *uri, kr_module_list *out)
{
    const char *path = p11_kit_uri_get_module_path(uri);
    out->count = 0;
    return path != NULL ? load_path(path, out) : load_registered(p11_kit_uri_get_module_name(uri), out);
}

/* The threads that held the parent's locks and sessions do not exist here. */
static void rebuild(kr_module *module)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&module->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&module->lock, NULL);
    pthread_mutex_init(&module->naming, NULL);
    module->borrowers = 0;
    module->exclusive = false;
    module->inherited = module->inherited || module->ready;
    module->ready = false;
    module->epoch++;
}

void kr_module_notice_fork(kr_module *module)
{
    uint64_t current = kr_fork_generation(), seen = 0;
    while ((seen = atomic_load(&module->process)) != current) {
        if (seen != (current | REBUILDING) &&
            atomic_compare_exchange_strong(&module->process, &seen, current | REBUILDING)) {
            rebuild(module);
            atomic_store(&module->process, current);
        } else {
            sched_yield();
        }
    }
}

void kr_module_lock(kr_module *module)
{
    kr_module_notice_fork(module);
    pthread_mutex_lock(&module->lock);
}

void kr_module_unlock(kr_module *module)
{
    pthread_cond_broadcast(&module->changed);
    pthread_mutex_unlock(&module->lock);
}

kr_status kr_module_wait(kr_module *module, uint64_t deadline)
{
    struct timespec until = {(time_t)(deadline / 1000), (long)(deadline % 1000) * 1000000};
    int result = deadline == KR_NO_DEADLINE ? pthread_cond_wait(&module->changed, &module->lock)
                                            : pthread_cond_timedwait(&module->changed, &module->lock, &until);
    return result != ETIMEDOUT ? KR_OK
                               : kr_fail(KR_ERR_UNAVAILABLE, "timed out waiting for a session of the token; see the "
                                                             "options \"sessions\" and \"timeout\"");
}

kr_status kr_module_enter(kr_module *module, uint64_t deadline)
{
    kr_status status = KR_OK;
    kr_module_lock(module);
    while (module->exclusive) {
        KR_CHECK(kr_module_wait(module, deadline));
    }
    module->exclusive = true; /* Before the wait, so that a stream of borrowers cannot starve us. */
    while (module->borrowers > 0 && status == KR_OK) {
        status = kr_module_wait(module, deadline);
    }
    module->exclusive = status == KR_OK;
done:
    kr_module_unlock(module);
    return status;
}

void kr_module_leave(kr_module *module)
{
    kr_module_lock(module);
    module->exclusive = false;
    kr_module_unlock(module);
}

kr_status kr_module_start(kr_module *module)
{
    if (module->ready) {
        return KR_OK;
    }
    if (module->inherited && module->owned) {
        (void)module->calls->C_Finalize(NULL); /* Some modules need this in a child; others refuse it, harmlessly. */
    }
    module->inherited = false;
    CK_C_INITIALIZE_ARGS arguments = {.flags = CKF_OS_LOCKING_OK};
    CK_RV code = module->calls->C_Initialize(&arguments);
    module->owned = code == CKR_OK;
    module->ready = code == CKR_OK || code == CKR_CRYPTOKI_ALREADY_INITIALIZED;
    if (module->ready || kr_cryptoki_status("C_Initialize", code) == KR_OK) {
        return KR_OK;
    }
    return kr_fail(KR_ERR_UNAVAILABLE, "%s, in %.200s; check the module's own configuration, such as SOFTHSM2_CONF",
                   kr_last_error(), module->path);
}

void kr_module_stop(kr_module *module)
{
    if (module->ready && module->owned) {
        (void)module->calls->C_Finalize(NULL);
    }
    module->ready = false;
    module->epoch++;
}

kr_span kr_unpadded(const CK_UTF8CHAR *text, size_t size)
{
    size_t len = strnlen((const char *)text, size);
    while (len > 0 && text[len - 1] == ' ') {
        len--;
    }
    return kr_span_of(text, len);
}

static void pad_with_blanks(CK_UTF8CHAR *text, size_t size)
{
    size_t len = kr_unpadded(text, size).len;
    memset(text + len, ' ', size - len);
}

CK_RV kr_slot_read_info(kr_slot *slot)
{
    CK_TOKEN_INFO *info = &slot->info;
    CK_RV code = slot->module->calls->C_GetTokenInfo(slot->slot, info);
    pad_with_blanks(info->label, sizeof info->label);
    pad_with_blanks(info->manufacturerID, sizeof info->manufacturerID);
    pad_with_blanks(info->model, sizeof info->model);
    pad_with_blanks(info->serialNumber, sizeof info->serialNumber);
    return code;
}

kr_status kr_module_scan(kr_module *module, bool afresh, kr_builder *slots)
{
    enum { SPARE = 16 }; /* For tokens that arrive between the two calls. */
    CK_ULONG count = 0;
    if (module->ready && ((afresh && module->owned) ||
                          module->calls->C_GetSlotList(CK_TRUE, NULL, &count) == CKR_CRYPTOKI_NOT_INITIALIZED)) {
        kr_module_stop(module);
    }
    KR_TRY(kr_module_start(module));
    KR_TRY(kr_cryptoki_status("C_GetSlotList", module->calls->C_GetSlotList(CK_TRUE, NULL, &count)));
    count += SPARE;
    CK_SLOT_ID *ids = kr_alloc_array(count, sizeof *ids);
    if (ids == NULL) {
        return kr_fail_memory();
    }
    kr_status status = kr_cryptoki_status("C_GetSlotList", module->calls->C_GetSlotList(CK_TRUE, ids, &count));
    for (size_t i = 0; status == KR_OK && i < count; i++) {
        kr_slot slot = {module, ids[i]};
        if (kr_slot_read_info(&slot) == CKR_OK && (slot.info.flags & CKF_TOKEN_INITIALIZED) != 0) {
            kr_add_span(slots, kr_span_of(&slot, sizeof slot));
        }
    }
    kr_free(ids);
    return status != KR_OK ? status : kr_builder_status(slots);
}

bool kr_read_slot(kr_span *slots, kr_slot *out)
{
    kr_span bytes;
    if (!kr_read_span(slots, sizeof *out, &bytes)) {
        return false;
    }
    kr_span_copy(out, bytes);
    return true;
}
