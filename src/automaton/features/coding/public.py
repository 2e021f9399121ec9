"""Names all that other features may use of this one.

python = await Environments(core, shell).ready(["numpy==2.1"])
done = await shell.apart(folder, python=python).run(command, seconds)
"""

from automaton.features.coding.building import checked_requirements
from automaton.features.coding.environments import Environments
from automaton.features.coding.mirror import owners_mirror
from automaton.features.coding.store import size_of

__all__ = ["Environments", "checked_requirements", "owners_mirror", "size_of"]
