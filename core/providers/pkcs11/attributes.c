#include "providers/pkcs11/attributes.h"

enum { LONGEST_VALUE = 1 << 20, HANDLES_PER_CALL = 16 /* Some smart cards give no more. */ };

void kr_template_bytes(kr_template *template, CK_ATTRIBUTE_TYPE type, kr_span bytes)
{
    template->items[template->count++] = (CK_ATTRIBUTE){type, bytes.len > 0 ? (void *)bytes.data : "", bytes.len};
}

void kr_template_number(kr_template *template, CK_ATTRIBUTE_TYPE type, CK_ULONG number)
{
    template->numbers[template->count] = number;
    kr_template_bytes(template, type, kr_span_of(&template->numbers[template->count], sizeof number));
}

void kr_template_flag(kr_template *template, CK_ATTRIBUTE_TYPE type, bool flag)
{
    static const CK_BBOOL flags[] = {CK_FALSE, CK_TRUE};
    kr_template_bytes(template, type, kr_span_of(&flags[flag], sizeof flags[0]));
}

void kr_template_scratch_secret(kr_template *template)
{
    kr_template_number(template, CKA_CLASS, CKO_SECRET_KEY);
    kr_template_number(template, CKA_KEY_TYPE, CKK_GENERIC_SECRET);
    kr_template_flag(template, CKA_TOKEN, false);
    kr_template_flag(template, CKA_SENSITIVE, false);
    kr_template_flag(template, CKA_EXTRACTABLE, true);
}

/* With these two codes the other attributes are still given. */
static kr_status get_available(kr_session *session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *items, size_t count)
{
    CK_RV code = session->link->module->calls->C_GetAttributeValue(session->handle, object, items, count);
    bool partial = code == CKR_ATTRIBUTE_TYPE_INVALID || code == CKR_ATTRIBUTE_SENSITIVE;
    return kr_session_check(session, "C_GetAttributeValue", partial ? CKR_OK : code);
}

kr_status kr_attributes_read(kr_session *session, CK_OBJECT_HANDLE object, const CK_ATTRIBUTE_TYPE *types, size_t count,
                             kr_arena *arena, kr_span *values)
{
    CK_ATTRIBUTE sizes[KR_MAX_ATTRIBUTES], present[KR_MAX_ATTRIBUTES];
    size_t places[KR_MAX_ATTRIBUTES], found = 0;
    for (size_t i = 0; i < count; i++) {
        sizes[i] = (CK_ATTRIBUTE){types[i], NULL, 0};
        values[i] = (kr_span){0};
    }
    KR_TRY(get_available(session, object, sizes, count));
    for (size_t i = 0; i < count; i++) {
        CK_ULONG len = sizes[i].ulValueLen;
        if (len > 0 && len <= LONGEST_VALUE) {
            places[found] = i;
            present[found++] = (CK_ATTRIBUTE){types[i], kr_arena_alloc(arena, len), len};
        }
    }
    KR_TRY(kr_arena_status(arena));
    KR_TRY(found > 0 ? get_available(session, object, present, found) : KR_OK);
    for (size_t i = 0; i < found; i++) {
        if (present[i].ulValueLen <= sizes[places[i]].ulValueLen) {
            values[places[i]] = kr_span_of(present[i].pValue, present[i].ulValueLen);
        }
    }
    return KR_OK;
}

CK_ULONG kr_attribute_number(kr_span value)
{
    CK_ULONG number = 0;
    if (value.len == sizeof number) {
        kr_span_copy(&number, value);
    }
    return number;
}

bool kr_attribute_flag(kr_span value)
{
    return value.len > 0 && value.data[0] != CK_FALSE;
}

kr_status kr_search(kr_session *session, kr_template *template, kr_builder *handles)
{
    KR_TRY(KR_CALL(session, C_FindObjectsInit, template->items, template->count));
    kr_status status = KR_OK;
    for (CK_ULONG found = 1; status == KR_OK && found > 0;) {
        CK_OBJECT_HANDLE some[HANDLES_PER_CALL];
        status = KR_CALL(session, C_FindObjects, some, KR_COUNT(some), &found);
        if (status == KR_OK && found <= KR_COUNT(some)) {
            kr_add_span(handles, kr_span_of(some, found * sizeof some[0]));
            status = kr_builder_status(handles);
        }
    }
    session->doubtful |= session->link->module->calls->C_FindObjectsFinal(session->handle) != CKR_OK;
    return status;
}

bool kr_read_handle(kr_span *handles, CK_OBJECT_HANDLE *out)
{
    kr_span bytes = {0};
    bool ok = kr_read_span(handles, sizeof *out, &bytes);
    *out = kr_attribute_number(bytes);
    return ok;
}

void kr_scratch_destroy(kr_session *session, CK_OBJECT_HANDLE object)
{
    session->doubtful |= session->link->module->calls->C_DestroyObject(session->handle, object) != CKR_OK;
}

kr_status kr_scratch_take(kr_session *session, CK_OBJECT_HANDLE object, uint8_t *out, size_t capacity, size_t *len)
{
    CK_ATTRIBUTE value = {CKA_VALUE, out, capacity};
    kr_status status = KR_CALL(session, C_GetAttributeValue, object, &value, 1);
    *len = status == KR_OK ? value.ulValueLen : 0;
    kr_scratch_destroy(session, object);
    return status;
}
