"""What an operator can tell a running service."""

from dhpctl.clients.messages import Message, Refusal
from dhpctl.config.origin import suggest
from dhpctl.control.controller import Controller
from dhpctl.errors import RunError
from dhpctl.service.keeper import Keeper
from dhpctl.service.recorder import Recorder
from dhpctl.service.session import Later, Session, with_target

COMMANDS = ("status", "target", "freeze", "resume", "save", "rollback")
#: The status of more plants than this is gathered beside the replies.
FEW = 4
#: What a recording says of those that change a controller.
DONE = {
    "target": "An operator changed the targets.",
    "freeze": "An operator froze learning.",
    "resume": "An operator resumed learning.",
    "rollback": "An operator rolled the controller back.",
}


def carry_out(command: str, controller: Controller, detail: Message) -> bool:
    """Do a command that changes a controller, and return whether that did anything."""
    if command == "target":
        controller.retarget(detail["target"])
    elif command in ("freeze", "resume"):
        controller.adapt = command == "resume"
    elif command == "rollback":
        return controller.roll_back()
    return command in DONE


class Commands:
    """Answers `tell` with the status of the plants that it concerned."""

    def __init__(
        self, keeper: Keeper, sessions: dict[bytes, Session], recorder: Recorder | None
    ) -> None:
        self._keeper, self._sessions, self._recorder = keeper, sessions, recorder

    def obey(self, message: Message) -> Message:
        """Carry out a command, for the named plant or for all."""
        command, name = message.get("command"), message.get("plant")
        if command not in COMMANDS:
            raise Refusal("bad_command", f"`command` must be one of: {', '.join(COMMANDS)}.")
        plants = self._chosen(name, one=command in ("target", "rollback"))
        if command == "save":
            raise self._saving(plants)
        if command == "status" and len(plants) > FEW:
            gathered: Message = {}
            raise Later(lambda: gathered.update(self._status(plants)), lambda: gathered)
        if command == "target":
            [controller], target = plants.values(), message.get("target")
            return with_target(
                controller, target, lambda: self._done(command, plants, target=target)
            )
        for controller in plants.values():
            if not carry_out(command, controller, message) and command == "rollback":
                raise Refusal("bad_command", "There is no earlier actor to roll back to.")
        if command in ("freeze", "resume") and name is None:  # for plants that are yet to come
            carry_out(command, self._keeper.controller, message)
        return self._done(command, plants)

    def _done(self, command: str, plants: dict[str, Controller], **detail: object) -> Message:
        if self._recorder and command in DONE:
            for name in plants:
                self._recorder.event(name, command, DONE[command], **detail)
        return self._status(plants)

    def _chosen(self, name: object, one: bool) -> dict[str, Controller]:
        plants = dict(self._keeper.plants)
        if isinstance(name, str) and name in plants:
            return {name: plants[name]}
        if name is None and (len(plants) == 1 or not one):
            return plants
        cause = "Name one plant." if name is None else "No plant has that name."
        cure = suggest(name[:200] if isinstance(name, str) else "", list(plants)[:20])
        raise Refusal("unknown_plant", f"{cause} {cure}")

    def _saving(self, plants: dict[str, Controller]) -> Later:
        keeper, faults = self._keeper, []
        if not keeper.paths:
            raise Refusal(
                "not_saved", "The service has no `--checkpoint` and no folder to save to."
            )
        snapshot = keeper.snapshot()

        def write() -> None:
            try:
                keeper.write(snapshot)
            except RunError as error:
                faults.append(str(error))

        def finish() -> Message:
            if faults:
                raise Refusal("not_saved", faults[0])
            return self._status(plants)

        return Later(write, finish)

    def _status(self, plants: dict[str, Controller]) -> Message:
        sessions, status = {each.name: each for each in list(self._sessions.values())}, {}
        for name, controller in plants.items():
            session = sessions.get(name)
            status[name] = {
                "connected": session is not None,
                "mode": controller.mode,
                "learning": controller.adapt,
                "target": controller.target,
                "adaptation": controller.adaptation,
            } | {key: getattr(session, key, 0) for key in Session.COUNTS}
        recording = self._recorder and self._recorder.status()
        kept = {"checkpoint": self._keeper.status(), "recording": recording}
        return {"type": "status", "plants": status} | kept
