"""Runs the garden in the agent's process."""

from starlette.responses import JSONResponse

from automaton.agent.component import Component
from automaton.agent.heartbeat import Task
from automaton.agent.policy import Concern, Denial, Risk, Rule
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.errors import AutomatonError
from automaton.core.notices import NoticeKind
from automaton.core.retries import Retries
from automaton.core.routes import Route
from tests.example import GARDEN
from tests.example.plants import Waterings


class Gardener(Component):
    def __init__(self, kernel):
        super().__init__(kernel)
        self.waterings = Waterings(self.core)
        self._retries = Retries(self.core.database, self.core.clock)

    def rules(self):
        def no_cactus(action):
            return Denial("A cactus needs none.") if "cactus" in action.arguments.values() else None

        return [Rule(Concern.VALIDATION, no_cactus)]

    def instruct(self, instructions):
        instructions.after_genesis.append("You keep a garden.")

    def briefing(self, view):
        return [view.stored_text("Watered", [each.plant for each in self.waterings.all()])]

    def tasks(self):
        return [Task("weeds", self._pull_weeds)]

    def routes(self):
        async def plants(_):
            return JSONResponse([each.plant for each in self.waterings.all()])

        return [Route("GET", "/plants", plants)]

    async def _pull_weeds(self, _):
        if not self._retries.is_due("weeds"):
            return
        try:
            self.kernel.resources.workspace.read("hoe")
        except AutomatonError as error:
            if self._retries.failed("weeds", str(error), first=600, longest=3600).keeps_failing:
                self.core.notices.tell(NoticeKind.FAULT, "The weeds win.", dedupe_key="weeds")
        else:
            self._retries.clear("weeds")
            self.core.notices.clear("weeds")


@tool("garden", Risk.CAUTION)
async def water_plant(context: Context, plant: str) -> Result:
    """Water a plant."""
    litres = GARDEN.of(context.core.settings).litres
    context.component(Gardener).waterings.add(plant, litres)
    return Result(f"Gave {plant} {litres} litres.", Effect.CHANGED)


TOOLS = [water_plant]
