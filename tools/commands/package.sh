# Install a repaired wheel, and this repository's HEAD by git+file:// and as a rock, and try each as a user would.
need_lists build test package
need_venv
build run -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
use_build run
python3 -m pytest -q tests/packaging "$@"
