# Record this version's names, ABI and stored data in tests/compatibility, for every later one to be held against.
need_lists build test
need_venv
build run -DKEYRAIL_PYTHON=ON -DKEYRAIL_LUA=ON
use_build run
PYTHONPATH+=:tests python3 tests/compatibility/release.py
