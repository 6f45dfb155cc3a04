"""`dhpctl conform`: stand in for the service, and say what a client does wrong."""

from dhpctl.cli.display import print_json, tell
from dhpctl.config.schema import Scenario
from dhpctl.control.controller import Controller
from dhpctl.errors import RunError
from dhpctl.service.endpoint import check_allowed
from dhpctl.service.examiner import CHECKS, Examiner
from dhpctl.service.gate import opened
from dhpctl.service.keeper import Keeper

#: These apply only in real time.
TIMED = ("pace", "late reply", "watchdog")


def conform(scenario: Scenario, endpoint: str, wait: float, as_json: bool) -> None:
    """Examine one client. Raises `RunError` unless it passes every check."""
    check_allowed(endpoint, None)
    clock = scenario.clock or "realtime"
    plain = scenario.as_lqr().model_copy(update={"clock": clock, "adapt": False})
    keeper = Keeper(Controller(plain), {}, [])
    with opened(endpoint, None, scenario) as gate:
        tell(f"listening on {gate.address}")
        examiner = Examiner(gate, keeper)
        examiner.run(wait)
    checks = {
        name: examiner.faults.get(name)
        for name in CHECKS
        if clock == "realtime" or name not in TIMED
    }
    passed = all(faults == [] for faults in checks.values())
    if as_json:
        print_json({"passed": passed, "checks": checks})
    else:
        for name, faults in checks.items():
            verdict = "not reached" if faults is None else "FAULT" if faults else "ok"
            print(f"{verdict:12} The client {CHECKS[name]}.", *(faults or []), sep="\n" + " " * 15)
    if not passed:
        raise RunError("The client does not conform, or left before every check was made.")
