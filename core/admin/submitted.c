#include "admin/submitted.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/text.h"
#include "formats/plain_text.h"

/* DER as it is, and PEM however an editor or shell saved it. */
static kr_status read_file(const kr_options *options, const char *name, kr_buf **out)
{
    enum { DER_SEQUENCE = 0x30 };
    kr_span file = kr_options_bytes(options, name);
    return file.len == 0 || file.data[0] == DER_SEQUENCE ? kr_buf_from(file, out) : kr_plain_text(file, out);
}

kr_status kr_submitted_certificates(const kr_options *options, kr_certificates **out)
{
    kr_buf *file;
    KR_TRY(read_file(options, "certificate", &file));
    kr_status status = kr_x509_read(kr_buf_span(file), out);
    kr_buf_free(file);
    return status;
}

kr_status kr_submitted_request(const kr_options *options, X509_REQ **out)
{
    kr_buf *file;
    *out = NULL;
    KR_TRY(read_file(options, "csr", &file));
    BIO *source = kr_x509_source(kr_buf_span(file));
    if (source != NULL && (*out = d2i_X509_REQ_bio(source, NULL)) == NULL && BIO_reset(source) == 1) {
        *out = PEM_read_bio_X509_REQ(source, NULL, NULL, "");
    }
    BIO_free(source);
    kr_buf_free(file);
    if (*out == NULL) {
        return kr_x509_fail(KR_ERR_FORMAT, "this is not a certificate request in PEM or DER");
    }
    ERR_clear_error();
    return KR_OK;
}

bool kr_submitted_hex_is(const char *submitted, kr_span ours)
{
    kr_x509_text digits = {0};
    for (size_t len = 0; *submitted != '\0' && len < sizeof digits.text - 1; submitted++) {
        if (*submitted != ':' && *submitted != ' ') {
            digits.text[len++] = *submitted;
        }
    }
    return kr_span_is_caseless(ours, digits.text);
}
