"""tokenizers_peer.py FOLDER METHOD TEXTS: what probe_tokenize does and prints, by Hugging Face's `tokenizers`."""

import json
import resource
import sys
import time
from pathlib import Path

from tokenizers import Tokenizer


def main(folder: str, method: str, file: str) -> None:
    start = time.monotonic()
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    open_seconds, peak_kib = time.monotonic() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    texts = json.loads(Path(file).read_text())
    start = time.monotonic()
    encodings = getattr(tokenizer, method)(texts)
    seconds = time.monotonic() - start
    for encoding in encodings:
        print(json.dumps(encoding.ids))
    print(json.dumps({"open_seconds": open_seconds, "open_peak_mib": peak_kib >> 10, "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
