"""Where the method, and so the result, changes with the size of the problem.

These are part of the contract: the manual states each, and a change needs an upgrade step. They
rest on n rows, k centres and d columns alone, never on the machine.
"""

#: k, and k max(d, TREE_COLUMNS). From here on, ``init="auto"`` is the hierarchy, which is sooner
#: than k-means++ and no worse. Rows narrower than TREE_COLUMNS cost k-means++ no less.
TREE_CLUSTERS, TREE_VALUES, TREE_COLUMNS = 256, 1 << 14, 4
#: n / k, and n k. With fewer of either, the tree's fixed costs are not repaid.
TREE_ROWS_EACH, TREE_PAIRS = 8, 1 << 24
#: k, and d. From here on, some centres are hubs, and ``hierarchy`` stretches them.
HUB_CLUSTERS, HUB_COLUMNS = 64, 16
#: k, and d. From here on, ``refine`` swaps at true cost, which gets as low as breathing, sooner.
SWAP_CLUSTERS, SWAP_COLUMNS = 64, 16
#: k, and n k. Up to here, ``refine`` first tries fresh starts: they are cheap, and with few
#: clusters they find cuts that breathing cannot reach.
FRESH_CLUSTERS, FRESH_PAIRS = 32, 1 << 19
#: n d. Up to here such a search takes about a second, so the command line makes it unasked.
UNASKED_VALUES = 1 << 20
#: n. Up to here, ``refine`` works out the optimum of one column, in about 100 bytes a row.
LONGEST_LINE = 1 << 26
#: d. Up to here codebooks start from random rows, so that many can train together.
NARROW_CODEBOOK = 24
#: Pairs x (d + PAIR_COLUMNS). Up to here ``probes="auto"`` compares every pair, in some seconds.
EXACT_SEARCH, PAIR_COLUMNS = 1 << 44, 128
#: k. So it does up to here, where the probed clusters would hold too many of the rows to save time.
FEW_CLUSTERS = 128
#: Otherwise a row probes this many clusters, which miss under 0.5% of the duplicates at 0.9.
AUTO_PROBES = 4
