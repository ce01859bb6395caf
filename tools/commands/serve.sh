# Build, make a development store in .dev/ on the first run, and serve it. Arguments go to `keyrail serve`.
need_lists build
build run -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
use_build run

dir=.dev/server
bundle=.dev/alice
[[ -d $dir ]] || python3 -m keyrail init --dir $dir >&2
[[ -d $bundle ]] || python3 -m keyrail client add alice --dir $dir --out $bundle >/dev/null

# Follows the server's first line, which has its real ports, with how to reach them.
explain() {
    local line url
    read -r line || return 0
    echo "$line"
    url=$(grep -o 'kmip://[^ "]*' <<<"$line") || return 0
    cat >&2 <<END

Any KMIP client can connect with ca.pem, cert.pem and key.pem in $PWD/$bundle. From another terminal:

  ./dev run keyrail key create orders --url $url --identity $bundle
  ./dev run python3 -c 'import keyrail; print(keyrail.open("$url", identity="$bundle").keys())'

Ctrl-C stops the server.
END
}
exec python3 -m keyrail serve --dir $dir "$@" > >(explain)
