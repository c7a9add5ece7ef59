"""Draw the README's chart from the results page: python -m bench.chart"""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    table = (DOCS / "benchmark-results.md").read_text(encoding="utf-8").split("##")[1]
    rows = [line.split(" | ") for line in table.splitlines() if "x** |" in line]
    bars = sorted((float(row[4].strip("*x")), row[0][2:], row[1]) for row in rows if row[5] != "–")
    figure = Figure(figsize=(9, 1 + 0.26 * len(bars)), layout="constrained")
    ax = figure.subplots()
    drawn = ax.barh([title for _, title, _ in bars], [ratio - 1 for ratio, _, _ in bars], left=1)
    ax.bar_label(drawn, [f"{ratio:.1f}x {peer}" for ratio, _, peer in bars], padding=3, fontsize=8)
    ax.set(
        xscale="log",
        xlim=(1, 5 * bars[-1][0]),
        ymargin=0.01,
        xlabel="Times faster than the fastest peer, on one thread",
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="y", labelsize=9, length=0)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "figures" / "ratios.png", dpi=100)


if __name__ == "__main__":
    main()
