/* The commonest calls, a short message with no options, without the facade's Lua function or SWIG's wrapper: those two
 * cost several times what encrypting 64 bytes does. Anything else goes to the facade's method, unchanged. */
#ifndef KR_BINDINGS_LUA_SHORTCUT_H
#define KR_BINDINGS_LUA_SHORTCUT_H

#include "lua_call.h"

enum { METHOD = 1, FIELD_NAME, HANDLE_METATABLE, SHORTCUT_UPVALUES = HANDLE_METATABLE };
enum { SHORTCUT_ROOM = 8192 };

static int call_method(lua_State *L, int count)
{
    lua_settop(L, count);
    lua_pushvalue(L, lua_upvalueindex(METHOD));
    lua_insert(L, 1);
    lua_call(L, count, 1);
    return 1;
}

/* The open handle of the object at index 1, if the call has `used` arguments and at most a nil after them. Nothing
 * that could run a finalizer happens between this and the library's return, so the handle needs no count. */
static inline void *shortcut_target(lua_State *L, int count, int used, handle_kind kind)
{
    if ((count != used && (count != used + 1 || !lua_isnil(L, count))) || !lua_istable(L, 1)) {
        return NULL;
    }
    lua_pushvalue(L, lua_upvalueindex(FIELD_NAME));
    if (lua_rawget(L, 1) != LUA_TUSERDATA || !lua_getmetatable(L, -1) ||
        lua_topointer(L, -1) != lua_topointer(L, lua_upvalueindex(HANDLE_METATABLE))) {
        return NULL;
    }
    const handle *self = lua_touserdata(L, -2);
    return self->kind == kind && !self->closed ? self->pointer : NULL;
}

static inline const char *string_at(lua_State *L, int index, size_t *len)
{
    return lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, len) : NULL;
}

static inline int cipher_shortcut(lua_State *L, __typeof__(kr_encrypt) *cipher, bool gives_secret)
{
    int count = lua_gettop(L);
    uint8_t room[ALIGNMENT + SHORTCUT_ROOM], *out = aligned_start(room, !gives_secret);
    size_t data_len, len;
    const kr_key *key = shortcut_target(L, count, 2, KEY);
    const char *data = key != NULL ? string_at(L, 2, &data_len) : NULL;
    kr_status status = data != NULL && data_len < SHORTCUT_ROOM
                           ? cipher(key, (const uint8_t *)data, data_len, NULL, 0, NULL, out, SHORTCUT_ROOM, &len)
                           : KR_ERR_BUFFER;
    if (status == KR_ERR_BUFFER) {
        return call_method(L, count);
    }
    if (!succeeded(L, status)) {
        return lua_error(L);
    }
    lua_pushlstring(L, (const char *)out, len);
    if (gives_secret) {
        explicit_bzero(out, len);
    }
    return 1;
}

static int encrypt_shortcut(lua_State *L)
{
    return cipher_shortcut(L, kr_encrypt, false);
}

static int decrypt_shortcut(lua_State *L)
{
    return cipher_shortcut(L, kr_decrypt, true);
}

static int digest_shortcut(lua_State *L)
{
    int count = lua_gettop(L);
    size_t name_len, data_len;
    kr_buf *digest;
    kr_provider *provider = shortcut_target(L, count, 3, PROVIDER);
    const char *name = provider != NULL ? string_at(L, 2, &name_len) : NULL;
    const char *data = name != NULL && strlen(name) == name_len ? string_at(L, 3, &data_len) : NULL;
    if (data == NULL) {
        return call_method(L, count);
    }
    if (!succeeded(L, kr_hash(provider, name, (const uint8_t *)data, data_len, NULL, &digest))) {
        return lua_error(L);
    }
    push_buf(L, digest);
    return 1;
}

/* shortcut(name, method) gives a function to use in place of `method`. */
static int new_shortcut(lua_State *L)
{
    static const char *const names[] = {"encrypt", "decrypt", "digest", NULL};
    static const lua_CFunction shortcuts[] = {encrypt_shortcut, decrypt_shortcut, digest_shortcut};
    lua_CFunction chosen = shortcuts[luaL_checkoption(L, 1, NULL, names)];
    lua_settop(L, 2);
    lua_pushliteral(L, "handle");
    lua_rawgetp(L, LUA_REGISTRYINDEX, &handle_metatable);
    lua_pushcclosure(L, chosen, SHORTCUT_UPVALUES);
    return 1;
}

#endif
