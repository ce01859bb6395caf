# Build, and run keyrail, python3, lua5.4 or another program with the built modules on its path.
need_lists build
build run -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
use_build run
[[ ${1:-keyrail} != keyrail ]] || set -- python3 -m keyrail "${@:2}"
cd "$caller"
exec "$@"
