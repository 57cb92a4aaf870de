"""Draw the sweep's table of results: `python -m benchmarks.chart`."""

from pathlib import Path

from matplotlib.figure import Figure

RESULTS = Path(__file__).parent / "results"
_COLOURS = {"Gaussian": "#1f77b4", "clustered": "#e08a1e"}


def main() -> None:
    lines = (RESULTS / "sweep.md").read_text("utf-8").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")]
    figure = Figure(figsize=(7.5, 5.5), layout="constrained")
    axes = figure.subplots()
    for kind, colour in _COLOURS.items():
        own = [row for row in rows if row[0] == kind]
        ratios = [float(row[5]) / float(row[3]) for row in own]
        axes.scatter(
            ratios, [f"{row[1]}; {row[2]}" for row in own], color=colour, label=kind, alpha=0.85
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 4, 8], ["0.5x", "1x", "2x", "4x", "8x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.set(xlabel="speed relative to the fastest peer", ylabel="rows x columns; queries")
    axes.legend()
    figure.savefig(RESULTS / "sweep.png", dpi=100)


if __name__ == "__main__":
    main()
