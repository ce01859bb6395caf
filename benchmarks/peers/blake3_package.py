"""Print the seconds that the blake3 package takes for COUNT hashes of SIZE bytes "x", and the hash."""

import sys
import timeit

import blake3

size, count = map(int, sys.argv[1:])
timer = timeit.Timer("blake3(data).digest()", globals={"blake3": blake3.blake3, "data": b"x" * size})
timer.timeit(count)  # A new process starts cold.
print(timer.timeit(count), blake3.blake3(b"x" * size).hexdigest())
