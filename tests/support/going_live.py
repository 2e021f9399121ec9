"""Reads the report of `go-live`."""

import json


class Report:
    def __init__(self, ran):
        self.json = json.loads(ran.out)
        self.steps = {step["step"]: step for step in self.json["steps"]}
        self.remaining = self.json["remaining"]
        assert ran.status == bool(self.remaining), ran.err

    def says(self, step):
        found = self.steps[step]
        return "\n".join([found["detail"], found["mend"] or "", *found["commands"]])

    def stops_at(self, step, cause):
        """It is the only step that remains, and it names the cause."""
        assert self.remaining == [step], self.json
        assert cause in self.says(step), self.says(step)
        return self
