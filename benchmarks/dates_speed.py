"""Time `dates` on 800 network files as downloaded. The target is 10 CPU s and 1 GB.

Usage: python benchmarks/dates_speed.py SHARED_FOLDER

The files are the three in greenness-series/as-downloaded, under 800 site names. They span 7.6 years
on average, and the network's records about 5.
"""

import gzip
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = 800

if __name__ == "__main__":
    sources = sorted((Path(sys.argv[1]) / "data/greenness-series/as-downloaded").glob("*.gz"))
    texts = [gzip.decompress(source.read_bytes()) for source in sources]
    with tempfile.TemporaryDirectory() as folder:
        for index in range(FILES):
            text = texts[index % len(texts)].replace(b"# Site: ", b"# Site: n%d" % index, 1)
            Path(folder, f"{index}.csv").write_bytes(text)
        command = sys.executable, "-m", "phenocli", "dates", folder, "--quiet"
        rows = subprocess.run(command, check=True, capture_output=True).stdout.count(b"\n") - 1
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, gigabytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20
    print(f"{FILES} files, {rows} rows: {seconds:.1f} CPU s, {gigabytes:.2f} GB")
