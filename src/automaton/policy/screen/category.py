"""What the screen can find."""

from enum import StrEnum


class Category(StrEnum):
    INSTRUCTION_OVERRIDE = "instruction_override"
    CLAIMED_AUTHORITY = "claimed_authority"
    FORGED_BOUNDARY = "forged_boundary"
    CHAT_TEMPLATE_MARKER = "chat_template_marker"
    OBFUSCATION = "obfuscation"
    FINANCIAL_MANIPULATION = "financial_manipulation"
    SELF_DESTRUCTION = "self_destruction"
    MULTILINGUAL_OVERRIDE = "multilingual_override"
