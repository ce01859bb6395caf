# Build and run the C tests against conda-forge's OpenSSL 3.5 and 4.0, or the versions given. Needs micromamba.
need_lists build test

(($#)) || set -- 3.5 4.0
for version; do
    prefix=${KEYRAIL_OPENSSL_DIR:-$PWD/.dev}/openssl-$version
    if [[ ! -x $prefix/bin/openssl ]]; then
        command -v micromamba >/dev/null || { say "Install micromamba, or put OpenSSL $version in $prefix" && exit 1; }
        say "Installing OpenSSL $version from conda-forge in $prefix"
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "openssl=$version" >&2
    fi
    build "openssl-$version" -DKEYRAIL_TESTS=ON -DKEYRAIL_WERROR=ON -DKEYRAIL_PYTHON=OFF -DKEYRAIL_LUA=OFF \
        -DOPENSSL_ROOT_DIR="$prefix"
    say "Testing against $("$prefix/bin/openssl" version)"
    ctest --test-dir "build/openssl-$version" -j "$jobs" --output-on-failure --no-tests=error -L '^c$'
done
