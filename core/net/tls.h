/* TLS 1.2 and 1.3 over non-blocking sockets, for both ends. */
#ifndef KR_NET_TLS_H
#define KR_NET_TLS_H

#include <openssl/ssl.h>

#include "base/options.h"

/* The options of kr_tls_client_context. `identity` is a folder with ca.pem, cert.pem and key.pem, each of which `ca`,
 * `cert` and `key` override. Without a CA the system's are trusted. `ciphers` is an OpenSSL list for TLS 1.2. */
#define KR_TLS_CLIENT_OPTIONS "identity", "ca", "cert", "key", "password", "ciphers"

KR_MUST_USE kr_status kr_tls_client_context(const kr_options *options, SSL_CTX **out);

/* The caller adds the certificate and the judging of clients. Empty `ciphers` means the default. */
KR_MUST_USE kr_status kr_tls_server_context(const char *ciphers, SSL_CTX **out);

/* A connection on the socket `fd`, which stays the caller's. It never raises SIGPIPE. */
KR_MUST_USE kr_status kr_tls_new(SSL_CTX *context, int fd, SSL **out);

typedef enum { KR_IO_DONE, KR_IO_WANT_READ, KR_IO_WANT_WRITE, KR_IO_CLOSED, KR_IO_FAILED } kr_io;

/* After KR_IO_FAILED, kr_last_error says why in plain words. */
kr_io kr_tls_handshake(SSL *tls);

/* One read or write of the socket, through `tls` unless that is NULL. A write that would block is repeated with the
 * same bytes. */
kr_io kr_io_read(int fd, SSL *tls, uint8_t *data, size_t capacity, size_t *len);
kr_io kr_io_write(int fd, SSL *tls, kr_span data, size_t *len);

/* Sends the closing alert if there is room for it. */
void kr_tls_say_goodbye(SSL *tls);

#endif
