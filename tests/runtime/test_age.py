"""Nothing on the hot path grows with the agent's age. `benchmarks.wide` tries all the rest."""

from benchmarks.ageing import age
from benchmarks.effort import counting_steps, measured
from tests.support.provider import call


def test_a_wake_and_the_daily_commands_take_no_more_steps_when_it_is_older(owner, practice):
    def steps(*words):
        with measured() as effort:
            if words:
                owner.do(*words)
            else:
                owner.have_it(call("check_credits"), call("recall_facts"))
        return effort.steps

    def daily_steps():
        return steps() + sum(map(steps, ("status", "logs", "report", "notices", "audit")))

    with counting_steps():
        owner.join(practice, "1").settle()
        age(owner, 2100)
        young, whole = daily_steps(), steps("audit", "--verify")
        age(owner, 4200)
        assert daily_steps() < young + 2100
        assert steps("audit", "--verify") > 2.5 * whole
