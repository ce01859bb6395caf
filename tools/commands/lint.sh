# Run clang-format, clang-tidy, ruff, mypy and luacheck.
need_lists build test
need_venv
configure lint -DKEYRAIL_TESTS=ON -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
ninja -C build/lint --quiet python_wrapper lua_wrapper

c_files() {
    find . \( -name build -o -name dist -o -name '.?*' \) -prune -o -name "$1" -print0
}

format_c() {
    c_files '*.[ch]' | xargs -0 clang-format --dry-run --Werror
}

# The analyser's default of 225,000 states for each function takes several times as long.
tidy=(clang-tidy --quiet -p build/lint --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option
    --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=20000})

tidy_c() {
    c_files '*.c' | xargs -0 -P "$jobs" -n 4 "${tidy[@]}"
}

# The bindings' headers compile only inside SWIG's output, which is not ours to tidy.
tidy_bindings() {
    "${tidy[@]}" --header-filter=bindings/ --line-filter='[{"name":".h"}]' build/lint/bindings/*_wrap.c
}

failed=()
for linter in format_c "ruff check -q" "ruff format -q --diff" mypy "luacheck -q --no-color ." tidy_c tidy_bindings; do
    say "$linter"
    $linter || failed+=("$linter;")
done
((${#failed[@]} == 0)) || { say "Failed: ${failed[*]}" && exit 1; }
