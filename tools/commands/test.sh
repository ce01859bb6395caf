# Run every test, the C tests again under ASan and UBSan, and the linters. With arguments, only ctest, given those.
need_lists build test
need_venv

run_tests() {
    say "Testing build/$1"
    ctest --test-dir "build/$1" -j "$jobs" --output-on-failure --no-tests=error "${@:2}"
}

strict=(-DKEYRAIL_TESTS=ON -DKEYRAIL_WERROR=ON)
build test "${strict[@]}" -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
if (($#)); then
    run_tests test "$@"
    exit
fi

# Tests spend much of their time waiting on servers and disks. The linters fill those gaps.
nice -n 19 ./dev lint >build/test/lint.log 2>&1 &
linters=$!

failed=()
run_tests test || failed+=(tests)
build sanitize "${strict[@]}" -DKEYRAIL_PYTHON=OFF -DKEYRAIL_LUA=OFF -DKEYRAIL_SANITIZE=address,undefined \
    -DCMAKE_C_FLAGS_RELEASE=-O1
run_tests sanitize || failed+=(sanitizers)
wait $linters || failed+=(linters)
cat build/test/lint.log

((${#failed[@]} == 0)) || { say "Failed: ${failed[*]}" && exit 1; }
say "Everything passed in $SECONDS s"
