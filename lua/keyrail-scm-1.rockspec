-- From the root of a checkout: luarocks --lua-version 5.4 make lua/keyrail-scm-1.rockspec
rockspec_format = "3.0"
package = "keyrail"
version = "scm-1"
source = {url = "git+file://."}
description = {summary = "One key handle, wherever the key lives: in memory, in a PKCS#11 token or on a KMIP server"}
supported_platforms = {"linux"}
dependencies = {"lua ~> 5.4"}
build = {
    type = "command",
    build_command = 'cmake -S . -B build/rock -DKEYRAIL_PYTHON=OFF -DKEYRAIL_LUA=ON -DLUA_INCLUDE_DIR="$(LUA_INCDIR)" '
        .. '-DKEYRAIL_LUA_LIBDIR="$(LIBDIR)" -DKEYRAIL_LUA_DIR="$(LUADIR)" '
        .. '&& cmake --build build/rock --target keyrail_lua --parallel "`nproc`"',
    install_command = "cmake --install build/rock --component lua",
    copy_directories = {},
}
