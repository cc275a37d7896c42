"""Print the best rate of a library's float32 product of two square matrices, as JSON.

The environment sets the threads. Each library gets a process of its own, as their symbols and threads would clash.
"""

import argparse
import ctypes
import json
import sys
import time
from array import array
from collections.abc import Callable

REPEATS = 4
ROW_MAJOR, AS_IT_IS, TRANSPOSED = 101, 111, 112


def with_torch(size: int) -> Callable[[], object]:
    import torch

    a, b, c = (torch.rand(size, size) for _ in range(3))
    return lambda: torch.mm(a, b.T, out=c)


def with_cblas(library: str, size: int) -> Callable[[], object]:
    sgemm = ctypes.CDLL(library).cblas_sgemm
    row = array("f", (1 / (1 + i) for i in range(size)))
    a, b, c = ((ctypes.c_float * size**2).from_buffer(row * size) for _ in range(3))
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    return lambda: sgemm(ROW_MAJOR, AS_IT_IS, TRANSPOSED, size, size, size, one, a, size, b, size, zero, c, size)


def seconds(product: Callable[[], object]) -> float:
    start = time.monotonic()
    product()
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="torch, or the file of a library that has cblas_sgemm")
    parser.add_argument("size", type=int)
    parser.add_argument("--serve", action="store_true", help="print one product's rate for each line of input")
    args = parser.parse_args()
    product = with_torch(args.size) if args.library == "torch" else with_cblas(args.library, args.size)
    work = 2 * args.size**3 / 1e9
    if not args.serve:
        print(json.dumps({"gflops": work / min(seconds(product) for _ in range(REPEATS))}))
        return
    for _ in sys.stdin:
        print(work / seconds(product), flush=True)


if __name__ == "__main__":
    main()
