"""From a `source` to its adapter."""

from pathlib import Path

from dhpctl.config.plant import adapter_of
from dhpctl.errors import InputError
from dhpctl.plant_sim.adapters.backend import Backend


def open_backend(source: str, folder: Path, system: object = None) -> Backend:
    """Return the adapter. For python-control, the caller has loaded the `system`."""
    try:
        match adapter_of(source):
            case "gymnasium":
                from dhpctl.plant_sim.adapters.environment import Environment

                return Environment(source.partition(":")[2])
            case "fmu":
                from dhpctl.plant_sim.adapters.fmu import Unit

                return Unit(folder / source)
            case _:
                from dhpctl.plant_sim.adapters.system import System

                return System(system)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs the package {error.name}. Run `pip install {error.name}`."
        ) from None
