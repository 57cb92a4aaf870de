"""The tuned CPU engine: Python that lays out memory, and machine code that searches it.

A brute-force search is a matrix product followed by a selection. This engine fuses the two, so that
scores stay in registers, and does the product in 8 or 16 bits, on as few rows and columns as a
proven bound (`screening.bound`) allows. The rows that pass are then measured exactly, in float64.

**Layout.** `packing` transforms each row, quantises it, and packs the codes into 32-bit *words*:
four int8, two int16 or one float32 each. A *panel* interleaves the words of 16 or 32 rows, so that
one vector load reads the same columns of many rows. A row's position in this order is its *slot*::

    segment   | leaf 0 | leaf 1 | ...          leaves of a k-d tree, or blocks that fit the cache
                  |
    leaf      | panel | panel | ...            32 to 512 rows
                  |
    panel                  slot 0  slot 1  ...  slot 15
              stage 0    | norm  | norm  | ... | norm  |   |x|^2 / 2 over this stage's columns
                         | 0-3   | 0-3   | ... | 0-3   |   the int8 codes of columns 0 to 3
                         | 4-7   | 4-7   | ... | 4-7   |
                         :                             :
              stage 1    | norm  | norm  | ... | norm  |
                         | 32-35 | 32-35 | ... | 32-35 |

    query     | limits, counters | tree coordinates | words, staged as a row's are |

**Search.** A thread takes a block of a few hundred queries through the leaves, so that each leaf is
read from memory once for all of them.

1. *Prune.* Under a tree, a query skips the leaves whose bounding boxes lie beyond its radius.
2. *Screen.* The micro-kernel scores a *tile*, five queries by one panel, by broadcasting each
   query's word against the panel's. It abandons the tile after any stage that leaves every score
   above its query's *limit*. Pairs that end within the limit are *hits*.
3. *Refine.* Hits wait in a list for each query. The most promising get their exact reduced
   distance from the original row, which lowers the limit and so drops most of the others.

| part | job |
|---|---|
| `engine`, `launch`, `packing` | Dense rows: prepare them, and run the kernel on threads |
| `scans` | Brute force for tables, sparse rows, and metrics with no bound |
| `records`, `recipes`, `isa`, `imported` | What Python and the kernels must agree on |
| `kernels` | The kernels' source, in Numba and LLVM IR |
| `native` | Has a child process compile and `check` that source; caches and loads the result |

Kernels take plain addresses and use no Numba run time. So only that child imports Numba: a search
loads an object file with llvmlite, and calls it through ctypes, without the GIL.
"""
