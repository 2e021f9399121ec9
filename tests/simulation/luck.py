"""The one source of chance in a run, which also counts what happened."""

import random
from collections import Counter


class Luck(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.trouble = 0.0
        """The probability of a fault of ordinary weight."""
        self.counts = Counter()

    def strikes(self, fault, weight=1.0):
        return bool(self.trouble) and self.happens(fault, self.trouble * weight)

    def happens(self, event, probability):
        if happened := self.random() < probability:
            self.counts[event] += 1
        return happened
