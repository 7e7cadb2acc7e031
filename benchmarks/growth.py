"""Print how speed and memory grow with the number of jobs, and with the length of an example.

Any options go to `graft bench`. The shape is SmolLM2-135M with a tenth of its layers and of its vocabulary,
unless --shape gives another.
"""

import sys

from program import HERE, graft, print_header, print_row

COLUMNS = ("Tokens a second", "Share of the peak", "Planned memory", "The process's peak")


def measure(label: int, *options: object) -> None:
    shape = [] if "--shape" in sys.argv else ["--shape", HERE / "tenth-of-smollm2.json"]
    result = graft("bench", "--batch-size", 1, *options, *shape, *sys.argv[1:])
    memory = (f"{result[key] / 1e6:,.0f} MB" for key in ("device_bytes", "peak_resident_bytes"))
    print_row(f"{label:,}", f"{result['tokens_per_second']:,.0f}", f"{result['share_of_peak']:.0%}", *memory)


def main() -> None:
    print_header("Jobs of rank 4, with 512 tokens an update", *COLUMNS)
    for jobs in 1, 8, 64, 256:
        measure(jobs, "--jobs", jobs, "--rank", 4, "--length", 512, "--steps", max(1, 32 // jobs))
    print_header("Tokens in one job's example", *COLUMNS)
    for length in 128, 512, 2048, 8192:
        measure(length, "--jobs", 1, "--length", length, "--steps", 16384 // length)


if __name__ == "__main__":
    main()
