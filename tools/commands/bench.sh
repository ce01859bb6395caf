# Build, and run the benchmarks beside their peers. Arguments go to benchmarks/run.
need_lists build bench
need_venv
build bench -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON -DKEYRAIL_BENCHMARKS=ON
use_build bench
exec benchmarks/run "$@"
