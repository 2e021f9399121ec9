"""`python -m benchmarks.packages [HOST]...` times `install_python_package` against pip.

Unlike the other benchmarks it downloads, from your usual index. Name its hosts if they are private.
"""

import statistics
import sys
import time

from benchmarks.setting import fresh_owner, heading, row

PACKAGES = ("six", "requests", "numpy")
ROUNDS = 3
# Debian's Python may have the package already.
PIP = "/usr/bin/python3 -m pip install --user --no-cache-dir --ignore-installed --quiet"


def seconds(owner, tool, **arguments):
    began = time.perf_counter()
    said = owner.use(tool, **arguments)
    assert not said.startswith(("Error", "[exit")), said
    return time.perf_counter() - began


def one_round(package, hosts):
    with fresh_owner() as owner:
        owner.init().set(sandbox__network=",".join(["public", *hosts]))
        owner.settle()
        owner.use("exec", command="true")
        yield seconds(owner, "exec", command=f"{PIP} {package}")
        yield seconds(owner, "install_python_package", package=package)
        # Another requirement is another environment, from the same downloads.
        yield seconds(owner, "install_python_package", package=f"{package}>0")
        yield seconds(owner, "install_python_package", package=f"{package}>0")


def main(hosts):
    heading("Package", "`pip install --user`", "Cold", "From the cache", "Already built")
    for package in PACKAGES:
        rounds = [list(one_round(package, hosts)) for _ in range(ROUNDS)]
        row(package, *(f"{statistics.median(each):.2f} s" for each in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main(sys.argv[1:])
