"""Where a problem is too small for some piece of machinery. None of these changes a result.

Each is a measured crossover, in the units of the work that it guards: n rows, k centres, d columns.
"""

#: n k (d + 16). Up to here, every exact distance costs less than coding the centres for a screen.
TINY_WORK = 1 << 15
#: n k. So it does up to here, however wide the rows: the tile would be mostly empty.
TINY_PAIRS = 512
#: n. So it does for labelling this few rows once, however many centres there are.
FEW_ROWS = 8
#: n k, and iterations. With fewer of either, sorting the rows for bounds cannot pay.
FEW_PAIRS, FEW_ITERATIONS = 1 << 18, 4
#: n k (d + 16). Up to here, k-means++ in one kernel beats a screen and a launch for each seed.
SEEDS_IN_ONE_CALL = 1 << 16
#: n k (d + 8). Above it, a lone fit's bounds save more than a batch saves in Python.
LOCKSTEP_WORK = 1 << 23
#: n k d. Such restarts gain more from a thread each than from sharing all the threads. Smaller
#: ones are mostly Python, which holds the GIL.
SIDE_BY_SIDE = range(1 << 20, 1 << 26)
#: n k d. Up to here a fit ends soon enough for Ctrl-C to wait for it, so it may run on its own.
SHORT_FIT = 1 << 29
#: n. A larger batch to predict repays a screen of its own, in place of the one kept for the model.
SMALL_BATCH = 4096
#: k d. Fewer values of centres are coded again faster than they are compared with those kept.
FEW_VALUES = 1 << 10
