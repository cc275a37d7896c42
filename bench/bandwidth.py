"""Print the gigabytes that a copy in memory reads and writes in a second, as JSON. The environment sets the threads."""

import json

import torch

from sgemm import REPEATS, seconds

FLOATS = 1 << 27  # more than any cache holds


def main() -> None:
    source, target = torch.ones(FLOATS), torch.ones(FLOATS)
    best = min(seconds(lambda: target.copy_(source)) for _ in range(REPEATS))
    print(json.dumps({"gigabytes": (source.nbytes + target.nbytes) / 1e9 / best}))


if __name__ == "__main__":
    main()
