# Run the checks that are too slow for ./dev test: ./dev long [slow|kills|scale|threads|fuzz|openssl|package]...
need_lists build test
need_venv

plain_build() {
    build test -DKEYRAIL_TESTS=ON -DKEYRAIL_WERROR=ON -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
    use_build test
}

check() {
    case $1 in
    slow)
        plain_build
        KEYRAIL_SLOW_TESTS=1 python3 -m pytest -q -rsP tests/python/test_{faults,limits}.py tests/kernels/test_aarch64.py
        ;;
    kills)
        plain_build
        KEYRAIL_KILLS=500 python3 -m pytest -q -s tests/python/test_kills.py
        ;;
    scale)
        plain_build
        python3 -m pytest -q -s tests/long
        ;;
    threads)
        configure threads -DKEYRAIL_TESTS=ON -DKEYRAIL_PYTHON=OFF -DKEYRAIL_LUA=OFF -DKEYRAIL_SANITIZE=thread \
            -DCMAKE_C_FLAGS_RELEASE=-O1
        ninja -C build/threads --quiet test_{shared_keys,pkcs11,token,store,remote,races}
        KEYRAIL_SLOW_TESTS=1 TSAN_OPTIONS=halt_on_error=1 ctest --test-dir build/threads --output-on-failure \
            --no-tests=error -R '^c\.(shared_keys|pkcs11|store|remote|races)$'
        ;;
    *)
        ./dev "$1"
        ;;
    esac
}

known=(slow kills scale threads openssl package fuzz)
(($#)) || set -- "${known[@]}"
for name; do
    [[ " ${known[*]} " == *" $name "* ]] || { say "There is no check $name. Choose from: ${known[*]}" && exit 2; }
done

failed=()
for name; do
    say "Checking: $name"
    set +e # As a condition, the check would carry on after its own errors.
    (set -e; check "$name")
    (($? == 0)) || failed+=("$name")
    set -e
done
((${#failed[@]} == 0)) || { say "Failed: ${failed[*]}" && exit 1; }
say "Everything passed in $SECONDS s"
