# Install a wheel, and this repository's HEAD by git+file://, in new environments, and try each as a user would.
need_lists build test
need_venv
build run -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
use_build run
python3 -m pytest -q tests/packaging "$@"
