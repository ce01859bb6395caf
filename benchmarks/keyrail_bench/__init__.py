"""The benchmark runner, its reports, and the suites that are written in Python."""
