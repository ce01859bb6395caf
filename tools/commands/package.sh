# Install a wheel, and this repository's HEAD by git+file://, in new environments, and try each as a user would.
need_lists build test
need_venv
python3 -m pytest -q tests/packaging "$@"
