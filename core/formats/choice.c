#include "formats/choice.h"

void kr_chain_add(kr_chain *chain, kr_span certificate)
{
    if (chain->count < KR_MAX_CHAIN) {
        chain->certificates[chain->count] = certificate;
    }
    chain->count++;
}

static bool issued_another(const kr_certificate *all, size_t count, size_t index)
{
    for (size_t i = 0; i < count; i++) {
        if (i != index && kr_span_equal(all[i].issuer, all[index].subject)) {
            return true;
        }
    }
    return false;
}

kr_status kr_chain_read_leaf(const kr_chain *chain, kr_key_file *out)
{
    kr_certificate parsed[KR_MAX_CHAIN];
    size_t count = chain->count <= KR_MAX_CHAIN ? chain->count : 0, leaves = 0, leaf = 0;
    for (size_t i = 0; i < count; i++) {
        KR_TRY(kr_certificate_parse(chain->certificates[i], &parsed[i]));
    }
    for (size_t i = 0; i < count; i++) {
        if (!issued_another(parsed, count, i)) {
            leaf = i;
            leaves++;
        }
    }
    if (leaves != 1) {
        return kr_fail(KR_ERR_FORMAT,
                       "the file holds %zu certificates that are not one chain; give only the one you mean",
                       chain->count);
    }
    return kr_spki_read(parsed[leaf].spki, out);
}

kr_status kr_refuse_several(size_t count, const char *kind)
{
    if (count == 2) {
        return kr_fail(KR_ERR_FORMAT, "the file holds two %s keys; give only the one you mean", kind);
    }
    return kr_fail(KR_ERR_FORMAT, "the file holds %zu %s keys; give only the one you mean", count, kind);
}
