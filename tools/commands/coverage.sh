# Run the tests with gcov, and give the line coverage of each folder of core/. Arguments go to ctest.
need_lists build test
need gcovr
need_venv

build coverage -DKEYRAIL_TESTS=ON -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON -DCMAKE_C_FLAGS_RELEASE=-O1 \
    -DCMAKE_C_FLAGS="--coverage -fprofile-update=atomic"
find build/coverage -name '*.gcda' -delete

# The kernels' tests compile their own copies, and those of installing and benchmarks would meet gcov's additions.
passed=0
ctest --test-dir build/coverage -j "$jobs" --output-on-failure --no-tests=error -LE kernels \
    -E '^python\.(install|benchmarks)$' "$@" || passed=$?

report=build/coverage/report
mkdir -p $report
gcovr -j "$jobs" --root . --filter core/ --html-details $report/index.html --csv $report/files.csv build/coverage/core
awk -F, 'NR > 1 { split($1, path, "/"); all[path[2]] += $2; hit[path[2]] += $3; all["total"] += $2; hit["total"] += $3 }
    END { for (name in all) if (all[name]) printf "%-10s %5.1f%% of %d lines\n", name, 100 * hit[name] / all[name], all[name] }' \
    $report/files.csv | sort
say "Each line is in $report/index.html"
exit $passed
