"""The lifecycle of a child."""

from enum import StrEnum


class Stage(StrEnum):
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

    def may_become(self, other: "Stage") -> bool:
        if self.being_born:
            return other in (_BIRTH[self], Stage.FAILED)
        return other in _LATER[self]


_BIRTH = {
    Stage.REQUESTED: Stage.SANDBOX_CREATED,
    Stage.SANDBOX_CREATED: Stage.RUNTIME_READY,
    Stage.RUNTIME_READY: Stage.WALLET_VERIFIED,
    Stage.WALLET_VERIFIED: Stage.FUNDED,
    Stage.FUNDED: Stage.STARTING,
}
_LATER = {
    Stage.STARTING: (Stage.HEALTHY, Stage.UNHEALTHY, Stage.STOPPED, Stage.FAILED),
    Stage.HEALTHY: (Stage.UNHEALTHY, Stage.STOPPED),
    Stage.UNHEALTHY: (Stage.HEALTHY, Stage.STOPPED),
    Stage.STOPPED: (Stage.STARTING, Stage.CLEANED_UP),
    Stage.FAILED: (Stage.CLEANED_UP,),
    Stage.CLEANED_UP: (),
}
