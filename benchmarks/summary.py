"""The headline figures side by side, as a table and a plot."""

from matplotlib.figure import Figure
from released import OLD_MODEL, RELEASED, TODAY
from rich.console import Console
from rich.table import Table

PEERS = {"tweetynet": "TweetyNet", "moove": "Moove"}
TOOLS = ["songbox", *PEERS.values(), "Thesis, thresholds", "Thesis, narrow", "Thesis, wide"]


def headlines(results):
    """For each measure, the figure of each tool that has been measured."""
    rows = {}

    def put(measure, tool, section, case, key, convert=float):
        if (value := results.get(section, {}).get(case, {}).get(key)) is not None:
            rows.setdefault(measure, {})[tool] = convert(value)

    for key, title in (("syllable_error", "Syllable error"), ("matching_error", "Matching error")):
        for bird in ("bird0", "gy6or6"):
            cases = [("songbox", "accuracy", f"{bird} 2min")]
            cases += [(tool, "peers", f"{peer} {bird}") for peer, tool in PEERS.items()]
            if bird == "bird0":
                cases += [(tool, "thesis", tool.removeprefix("Thesis, ")) for tool in TOOLS[3:]]
            for case in cases:
                put(f"{title}, {bird} (%)", *case, key, lambda share: 100 * share)

    training, labelling, boxes = (
        "Training (CPU s)",
        "Labelling (x real time)",
        "Live boxes per core of CPU time",
    )
    put(training, "songbox", "accuracy", "gy6or6 2min", "train_cpu_s")
    if "speed" in results:
        rows[labelling] = {"songbox": results["speed"]["an hour's file, one core"]}
    put(boxes, "songbox", "daemon", "128 singing", "cpu_cores", lambda cores: 128 / cores)
    for peer, tool in PEERS.items():
        put(training, tool, "peers", f"{peer} gy6or6", "train_cpu_s")
        put(labelling, tool, "peers", f"{peer} gy6or6", "label_x_real_time")
        put("Network alone (x real time)", tool, "peers", f"{peer} gy6or6", "network_x_real_time")
    put(boxes, "Moove", "peers", "moove gy6or6", "live_boxes_per_core")
    return rows


def show(results, picture):
    rows = headlines(results)
    table = Table("", *TOOLS)
    for measure, figures in rows.items():
        table.add_row(measure, *(_number(figures[tool]) if tool in figures else "" for tool in TOOLS))
    Console(width=130).print(table)
    if "released" in results:
        Console(width=130).print(_beside_released(results["released"]))

    figure = Figure(figsize=(15, 4.4), layout="constrained")
    compared = {measure: figures for measure, figures in rows.items() if "songbox" in figures}
    for number, (measure, figures) in enumerate(compared.items(), 1):
        axes = figure.add_subplot(2, 4, number, frame_on=False, xticks=[])
        axes.set_title(measure, loc="left", fontsize=11)
        colours = ["#0b6e99" if tool == "songbox" else "#b5b5b5" for tool in figures]
        bars = axes.barh(list(figures), list(figures.values()), color=colours)
        axes.bar_label(bars, [_number(value) for value in figures.values()], padding=3)
        axes.set(xlim=(0, 1.2 * max(figures.values())), ylim=(len(TOOLS) - 0.5, -0.5))
        axes.tick_params(length=0)
    figure.savefig(picture, dpi=90)


def _beside_released(rows):
    table = Table("CPU time", *(keys := (RELEASED, TODAY, OLD_MODEL, "times as fast")))
    for name, row in rows.items():
        if RELEASED in row:
            table.add_row(name, *(str(row.get(key) or "") for key in keys))
    return table


def _number(value):
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"
