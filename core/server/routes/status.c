/* The routes that describe the server. */
#include <openssl/crypto.h>

#include "server/routes/routes.h"

static void add_version(const kr_exchange *exchange, const char *name)
{
    kr_json_open(exchange->body, name, '"');
    kr_add_format(exchange->body, "%s (%s-%sFIPS)", kr_version(), OpenSSL_version(OPENSSL_VERSION),
                  exchange->session->server->settings->require_fips ? "" : "non-");
    kr_json_close(exchange->body, '"');
}

void kr_route_version(kr_exchange *exchange)
{
    add_version(exchange, NULL);
    kr_reply_json(exchange);
}

/* It reports the store's own regular look at the database, so that a stranger's request costs the database nothing. */
void kr_route_health(kr_exchange *exchange)
{
    kr_store_stats store = kr_store_statistics(kr_service_store(exchange->session->server->service));
    const char *verdict = store.healthy ? "UP" : "DOWN";
    kr_builder *json = exchange->body;
    kr_json_open(json, NULL, '{');
    kr_json_add_text(json, "status", verdict);
    kr_json_add_int(json, "latency_ms", 0);
    kr_json_open(json, "dependencies", '{');
    kr_json_open(json, "database", '{');
    kr_json_add_text(json, "name", store.backend);
    kr_json_add_text(json, "status", verdict);
    if (!store.healthy) {
        kr_json_add_text(json, "message", "the database has not answered within store.max_staleness");
    }
    kr_add_text(json, "}}}");
    kr_reply(exchange, store.healthy ? 200 : 503, "application/json");
}

void kr_route_me(kr_exchange *exchange)
{
    kr_json_open(exchange->body, NULL, '{');
    kr_json_add_text(exchange->body, "user", exchange->call.user->name);
    kr_json_close(exchange->body, '}');
    kr_reply_json(exchange);
}

static void add_tokens(const kr_exchange *exchange, const char *name)
{
    kr_json_open(exchange->body, name, '[');
    kr_json_close(exchange->body, ']');
}

void kr_route_server_info(kr_exchange *exchange)
{
    kr_json_open(exchange->body, NULL, '{');
    add_version(exchange, "version");
    kr_json_add_bool(exchange->body, "fips_mode", exchange->session->server->settings->require_fips);
    add_tokens(exchange, "hsm_instances");
    kr_json_add_text(exchange->body, "default_username", "anonymous");
    kr_json_close(exchange->body, '}');
    kr_reply_json(exchange);
}

void kr_route_hsm_status(kr_exchange *exchange)
{
    add_tokens(exchange, NULL);
    kr_reply_json(exchange);
}
