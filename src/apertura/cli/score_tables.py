"""The console tables of `evaluate`, printed from the records that `--json` gives."""

from typing import Any

from apertura.cli.terminal import print_table, say
from apertura.text import number

# Each figure's heading and format.
SCORES = {
    "psnr_db": ("PSNR (dB)", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "edge_db": ("edge measure (dB)", ".2f"),
    "edge_mtf": ("edge MTF", ".3f"),
    "seconds": ("time (s)", ".2f"),
}
DESIGNS = {
    "collecting_area_m2": ("area (m2)", "#.3g"),
    "altitude_km": ("altitude (km)", "g"),
    "gsd_m": ("GSD (m)", "#.3g"),
    "snr": ("SNR", ".0f"),
    "psnr_db": SCORES["psnr_db"],
    "ssim": SCORES["ssim"],
    "raw_rer": ("raw RER", ".2f"),
    "rer": ("restored RER", ".2f"),
    "niirs": ("NIIRS", ".1f"),
    "seconds": SCORES["seconds"],
}
STACKS = {
    "cpsnr_db": ("cPSNR (dB)", ".2f"),
    "over_baseline_db": ("over the baseline", "+.2f"),
    "worst_over_baseline_db": ("at worst", "+.2f"),
    "seconds": SCORES["seconds"],
}
IMPROVEMENTS = [f"{name}_improvement_percent" for name in ("psnr", "ssim", "edge")]


def print_stacks(record: dict[str, Any]) -> None:
    count = len(record["stacks"])
    rows = ([row["method"], *cells(row, STACKS)] for row in record["results"])
    print_table(["method", *headings(STACKS)], rows)
    say(f"Means over {count} stack(s). The baseline is the clearest frames' bicubic mean.")


def print_scores(record: dict[str, Any]) -> None:
    print_table(
        ["method", *headings(SCORES), "improvements (%)"],
        (
            [
                row["method"],
                *cells(row, SCORES),
                ", ".join(number(row[n], "+.1f") for n in IMPROVEMENTS),
            ]
            for row in record["results"]
        ),
    )
    say("Improvements are in PSNR, SSIM and edge measure, over one frame enlarged bilinearly.")
    say(f"Edge MTF is at 0.25 cycles/px. The truth's is {number(record['truth_edge_mtf'], '.3f')}.")


def print_designs(record: dict[str, Any]) -> None:
    print_table(
        ["optics", "method", *headings(DESIGNS)],
        (
            [row["optics"], row["method"], *cells(record["designs"][row["optics"]] | row, DESIGNS)]
            for row in record["results"]
        ),
        names=2,
    )
    for name, design in record["designs"].items():
        if design["why_no_niirs"]:
            say(f"No NIIRS by GIQE 5 for {name}: {design['why_no_niirs']}.")
    if not any(design["snr"] for design in record["designs"].values()):
        say("With no radiometry in the instrument files, every design was given the same noise.")


def print_sweep(record: dict[str, Any]) -> None:
    sweep, columns = record["sweep"], {name: DESIGNS[name] for name in ("psnr_db", "ssim", "rer")}
    print_table(
        [
            "optics",
            "method",
            "optics told",
            sweep["key"],
            *headings(columns),
            "PSNR less the best, 95%",
        ],
        (
            [
                *(curve[name] for name in ("optics", "method", "told")),
                f"{value:g}",
                *cells({name: curve[name][index] for name in columns}, columns),
                _with_interval(curve["less_best"]["psnr_db"][index], ".2f"),
            ]
            for curve in sweep["curves"]
            for index, value in enumerate(sweep["values"])
        ),
        names=3,
    )
    say(f"Means over {len(record['images'])} image(s), with the same seeds at every value.")


def _with_interval(difference: dict[str, Any], style: str) -> str:
    mean, high = difference["mean"], difference["interval"][1]
    return number(mean, "+" + style) + (f" +/- {high - mean:{style}}" if high >= mean else "")


def headings(columns: dict[str, tuple[str, str]]) -> list[str]:
    return [heading for heading, _ in columns.values()]


def cells(row: dict[str, Any], columns: dict[str, tuple[str, str]]) -> list[str]:
    return [number(row[name], style) for name, (_, style) in columns.items()]


def print_differences(record: dict[str, Any]) -> None:
    count, cropped = len(record["images"]), record["cropped_images"]
    say(f"Means over {count} image(s), {cropped} of them cropped to whole pixels of every frame.")
    rows = []
    for pair in record["differences"]:
        key = "method" if pair["of"]["optics"] == pair["less"]["optics"] else "optics"
        rows.append([f"{pair['of'][key]} less {pair['less'][key]}"])
        rows[-1] += [_with_interval(pair[name], style) for name, (_, style) in SCORES.items()]
    if rows:
        say()
        print_table(["paired difference, 95%", *headings(SCORES)], rows)
