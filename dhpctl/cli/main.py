"""The commands and their options. Each imports its work only when it is run."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dhpctl.errors import InputError, RunError

if TYPE_CHECKING:
    from dhpctl.config.schema import Scenario

#: The clients' default too. Importing theirs would load ZeroMQ and asyncio for `--help`.
ENDPOINT = "tcp://127.0.0.1:5555"

app = typer.Typer(
    help="Near-optimal real-time control by Dual Heuristic Programming.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A YAML file, or the name of a shipped scenario.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Folder = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="Keep the run here. Default: a new folder in runs/."),
]
Record = Annotated[bool, typer.Option(help="Record every step.")]
Checkpoint = Annotated[Path, typer.Option("--out", metavar="FILE", help="The checkpoint to write.")]
Bind = Annotated[str, typer.Option("--bind", metavar="ENDPOINT", help="Where to listen.")]
Connect = Annotated[
    str, typer.Option("--connect", metavar="ENDPOINT", help="Where the service listens.")
]
KeyFile = Annotated[
    Path | None, typer.Option("--keys", metavar="FILE", help="A key file from `dhpctl keys`.")
]
Recorded = Annotated[Path, typer.Argument(metavar="DIR", help="A recorded run.")]
Plant = Annotated[
    str | None, typer.Option("--plant", metavar="NAME", help="Which of a service's plants.")
]
Child = Annotated[bool, typer.Option("--child", hidden=True)]


def _load(source: str, settings: list[str] | None) -> "Scenario":
    from dhpctl.config.loader import load_scenario, parse_overrides

    return load_scenario(source, parse_overrides(settings or []))


@app.command()
def run(
    source: Source = "cartpole",
    settings: Settings = None,
    out: Folder = None,
    record: Record = True,
    json: Json = False,
) -> None:
    """Launch a controller and a simulated plant as two processes."""
    from dhpctl.cli.run import run

    run(_load(source, settings), source, settings or [], out, record, json)


@app.command()
def serve(
    source: Source,
    settings: Settings = None,
    bind: Bind = ENDPOINT,
    keys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Admit only the keys listed in this folder.")
    ] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start from this if it exists, and keep it saved."),
    ] = None,
    save_every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, help="How often to save.")
    ] = 30.0,
    out: Folder = None,
    record: Record = True,
    child: Child = False,
) -> None:
    """Run the controller alone, until Ctrl-C or SIGTERM."""
    from dhpctl.cli import lifeline

    lifeline.exit_on_signals(follow_parent=child)
    from dhpctl.cli.serve import Options, serve

    serve(_load(source, settings), Options(bind, keys, checkpoint, save_every, out, record, child))


@app.command()
def plant(
    source: Source,
    settings: Settings = None,
    connect: Connect = ENDPOINT,
    keys: KeyFile = None,
    name: Annotated[
        str | None, typer.Option(help="The plant's name. Default: the scenario's.")
    ] = None,
    json: Json = False,
    child: Child = False,
) -> None:
    """Run the plant simulator alone, against a service."""
    from dhpctl.cli import lifeline

    if child:
        lifeline.exit_on_signals(follow_parent=True)
    from dhpctl.cli.plant import plant

    plant(_load(source, settings), connect, keys, name, json)


@app.command()
def train(
    source: Source,
    out: Checkpoint,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Train on the model and write a checkpoint."""
    from dhpctl.cli.train import train

    train(_load(source, settings), out, json)


@app.command()
def identify(
    source: Source,
    log: Annotated[Path, typer.Argument(help="A CSV or Parquet file, with a row for each period.")],
    out: Checkpoint,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Fit a model to a logged run, train on it, and write a checkpoint."""
    from dhpctl.cli.identify import identify

    identify(_load(source, settings), log, out, json)


@app.command()
def test(source: Source, settings: Settings = None, json: Json = False) -> None:
    """Run an adaptation test, and exit with 1 if an expectation fails."""
    from dhpctl.cli.test import test

    test(_load(source, settings), json)


@app.command()
def check(source: Source, settings: Settings = None, json: Json = False) -> None:
    """Validate a scenario, and print it with every default filled in."""
    from dhpctl.cli.check import check

    check(_load(source, settings), json)


@app.command()
def init(
    source: Annotated[
        str, typer.Argument(metavar="PLANT", help="gymnasium:ID, FILE.fmu, or a shipped scenario.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write. Default: standard output.")
    ] = None,
) -> None:
    """Write a starting scenario for a plant."""
    from dhpctl.cli.init import init

    init(source, out)


@app.command()
def tell(
    command: Literal["status", "target", "freeze", "resume", "save", "rollback"],
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    plant: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all.")] = None,
    connect: Connect = ENDPOINT,
    keys: KeyFile = None,
    json: Json = False,
) -> None:
    """Ask a running service for its status, or change what it does."""
    from dhpctl.cli.tell import tell

    tell(command, words or [], plant, connect, keys, json)


@app.command()
def conform(
    source: Source,
    settings: Settings = None,
    bind: Bind = ENDPOINT,
    wait: Annotated[float, typer.Option(metavar="SECONDS", help="For a client to come.")] = 60.0,
    json: Json = False,
) -> None:
    """Stand in for the service, stage faults, and say what a client does wrong."""
    from dhpctl.cli.conform import conform

    conform(_load(source, settings), bind, wait, json)


@app.command()
def replay(folder: Recorded, json: Json = False) -> None:
    """Feed a recorded run to a new controller, and exit with 1 if any action differs."""
    from dhpctl.cli.replay import replay

    replay(folder, json)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Recorded runs.")],
    plant: Plant = None,
) -> None:
    """Write report.html into the first run's folder. Several runs are overlaid."""
    from dhpctl.cli.report import report

    report(folders, plant)


@app.command()
def watch(
    connect: Connect = ENDPOINT,
    keys: KeyFile = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
) -> None:
    """Serve a live page of a running service, on this machine only."""
    from dhpctl.cli.watch import watch

    watch(connect, keys, port)


@app.command()
def export(
    source: Annotated[
        Path, typer.Argument(metavar="FILE", help="A checkpoint, or a recorded run's folder.")
    ],
    to: Annotated[
        Literal["c", "onnx", "csv", "parquet", "mat"],
        typer.Option(help="c or onnx for the frozen controller; the others for a recording."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")],
    plant: Plant = None,
) -> None:
    """Write a controller as C or ONNX, or a recording as tables."""
    if to in ("c", "onnx"):
        from dhpctl.cli.export import export
    else:
        from dhpctl.cli.tables import export

    export(source, to, out, plant)


@app.command()
def sweep(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For results. Give it again to resume.")],
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Try each value. Repeatable.")
    ] = None,
    random: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=[log:|int:]LOW:HIGH", help="Draw values. Repeatable."),
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="How many draws.")] = 20,
    seeds: Annotated[int, typer.Option(min=1, help="For each setting, from `seed` on.")] = 5,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster instead.")
    ] = None,
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Run a scenario under many settings and seeds."""
    from dhpctl.cli.sweep import sweep
    from dhpctl.config.loader import parse_overrides
    from dhpctl.studies import axes
    from dhpctl.studies.sweep import Sweep

    first, fixed = _load(source, settings).seed, parse_overrides(settings or [])
    tried = axes.settings(grid or [], random or [], samples, seeds)
    drawn = [each.partition("=")[0].strip() for each in random or []]
    plan = Sweep(source, fixed, tried, drawn, range(first, first + seeds))
    sweep(plan, out, workers, scheduler, json)


@app.command()
def reproduce(
    name: Annotated[
        str | None, typer.Argument(help="An experiment. Leave it out for the list.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the plots.")] = Path("reproduced"),
    trials: Annotated[
        int | None, typer.Option(min=2, help="Default: the experiment's own.")
    ] = None,
    json: Json = False,
) -> None:
    """Rerun an experiment of the papers, and set the result beside theirs."""
    from dhpctl.cli.reproduce import reproduce

    reproduce(name, out, trials, json)


@app.command()
def keys(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    plants: Annotated[list[str], typer.Argument(metavar="NAME...", help="A key for each.")],
) -> None:
    """Make CURVE keys for a service and its plants, or add plants to them."""
    from dhpctl.service.keyring import make_keys

    for file in make_keys(folder, plants):
        print(f"Give {file} to its plant, and keep it secret.")
    print(f"Serve with --keys {folder}")


def _leave_quickly() -> None:
    """Collect once. Python would do so over and over, which takes 0.3 s with numba loaded."""
    gc.collect()
    gc.freeze()


def main() -> None:
    """Run the command line: exit 0 when done, 1 if the run failed and 2 for bad input."""
    # The matrices are tiny, and BLAS's waiting threads would take the plant's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(_leave_quickly)
    try:
        app(prog_name="dhpctl")
    except (InputError, RunError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
