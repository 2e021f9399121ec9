"""The lifecycle of a child."""

from enum import StrEnum


class ChildStage(StrEnum):
    REQUESTED = "requested"
    SANDBOX_CREATED = "sandbox_created"
    RUNTIME_READY = "runtime_ready"
    WALLET_VERIFIED = "wallet_verified"
    FUNDED = "funded"
    STARTING = "starting"
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    STOPPED = "stopped"
    FAILED = "failed"
    CLEANED_UP = "cleaned_up"

    @property
    def being_born(self) -> bool:
        return self in _BIRTH

    def may_become(self, other: "ChildStage") -> bool:
        if self.being_born:
            return other in (_BIRTH[self], ChildStage.FAILED)
        return other in _LATER[self]


_BIRTH = {
    ChildStage.REQUESTED: ChildStage.SANDBOX_CREATED,
    ChildStage.SANDBOX_CREATED: ChildStage.RUNTIME_READY,
    ChildStage.RUNTIME_READY: ChildStage.WALLET_VERIFIED,
    ChildStage.WALLET_VERIFIED: ChildStage.FUNDED,
    ChildStage.FUNDED: ChildStage.STARTING,
}
_LATER = {
    ChildStage.STARTING: (
        ChildStage.HEALTHY,
        ChildStage.UNHEALTHY,
        ChildStage.STOPPED,
        ChildStage.FAILED,
    ),
    ChildStage.HEALTHY: (ChildStage.UNHEALTHY, ChildStage.STOPPED),
    ChildStage.UNHEALTHY: (ChildStage.HEALTHY, ChildStage.STOPPED),
    ChildStage.STOPPED: (ChildStage.STARTING, ChildStage.CLEANED_UP),
    ChildStage.FAILED: (ChildStage.CLEANED_UP,),
    ChildStage.CLEANED_UP: (),
}
