"""Print the speed figures of docs/figures.md.

python tests/benchmarks/speed.py [SECTION...]
"""

from timing import compare, measure, product, python, run_sections, tool


def ndvi(work):
    out = work / "out"
    compare("--help", product("--help"), out=out)
    for captures in (1, 300):
        card = work / str(captures)
        measure(tool("long_flight", card, captures))
        floor = tool("ndvi_floor", card, out)
        compare(f"ndvi, {captures}", product("ndvi", card, "-o", out), floor, out=out, repeats=5)
        call = f"import sequoia_proc; sequoia_proc.ndvi({str(card)!r}, {str(out)!r})"
        compare(f"ndvi(), {captures}", python(call), floor, out=out)


if __name__ == "__main__":
    run_sections([ndvi])
