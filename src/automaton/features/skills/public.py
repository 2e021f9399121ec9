"""Names all that other features may use of this one."""

from automaton.features.skills.bundle import Bundle, from_disk
from automaton.features.skills.format import MOST_SKILLS, SKILL_FILE, skill_text, slug
from automaton.features.skills.library import Skill, Skills, install_bundle

__all__ = [
    "MOST_SKILLS",
    "SKILL_FILE",
    "Bundle",
    "Skill",
    "Skills",
    "from_disk",
    "install_bundle",
    "skill_text",
    "slug",
]
