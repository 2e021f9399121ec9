"""Counts dollars as whole micro-dollars, which are also USDC's atomic units."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from automaton.core.errors import InputError

MICROS_PER_DOLLAR = 1_000_000
_MOST_DOLLARS = 1_000_000_000
_TYPED = re.compile(r"(?:US\$|\$|USDC?)? *([-+]?[0-9.,]{1,40}) *(?:\$|USDC?)?", re.IGNORECASE)
_PLAIN = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")
# One comma with no decimal point could be either separator.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+\.[0-9]+|(?:,[0-9]{3}){2,})")


@dataclass(frozen=True, order=True, slots=True)
class Usd:
    micros: int

    @classmethod
    def parse(cls, typed: str) -> "Usd":
        """Read zero or more dollars as a person or a model writes them."""
        text = unicodedata.normalize("NFKC", typed).strip()
        shown = repr(typed[:40])
        match = _TYPED.fullmatch(text.removeprefix("-"))
        number = match[1].removeprefix("+") if match else ""
        if match and "-" in text:
            raise InputError(f"{shown} is negative. Give dollars without a minus sign.")
        if "," in number and not _GROUPED.fullmatch(number):
            raise InputError(
                f"The comma in {shown} is ambiguous. Write 1000 or 1,000.00 for a thousand "
                "dollars, and 5.50 for five and a half."
            )
        number = number.replace(",", "")
        # Folding would make 52 of a 5 with a footnote mark.
        if not _PLAIN.fullmatch(number) or "No" in map(unicodedata.category, typed):
            raise InputError(f"{shown} is not an amount. Give dollars, such as 5 or 0.25.")
        if len(number.partition(".")[2].rstrip("0")) > 6:
            raise InputError(f"{shown} is finer than a micro-dollar. Use at most six decimals.")
        if Decimal(number) > _MOST_DOLLARS:
            raise InputError(f"{shown} is above the largest amount, ${_MOST_DOLLARS:,}.")
        return cls.nearest(Decimal(number))

    @classmethod
    def parse_positive(cls, typed: str) -> "Usd":
        amount = cls.parse(typed)
        if not amount:
            raise InputError("The amount is zero. Give more than zero dollars.")
        return amount

    @classmethod
    def nearest(cls, dollars: Decimal) -> "Usd":
        return cls(int((dollars * MICROS_PER_DOLLAR).to_integral_value(ROUND_HALF_UP)))

    @property
    def decimal(self) -> str:
        """Write it as in JSON and exports: `4.993120`."""
        whole, micros = divmod(abs(self.micros), MICROS_PER_DOLLAR)
        return f"{'-' if self.micros < 0 else ''}{whole}.{micros:06d}"

    @property
    def short(self) -> str:
        """Write it exactly, without needless zeros: `5.00`, `0.0042`."""
        return self.decimal[:-4] + self.decimal[-4:].rstrip("0")

    def scaled(self, factor: Decimal | int) -> "Usd":
        """Multiply, rounding towards zero so that a share never exceeds its limit."""
        return Usd(int(self.micros * factor))

    def __str__(self) -> str:
        return f"-${(-self).short}" if self.micros < 0 else f"${self.short}"

    def __add__(self, other: "Usd") -> "Usd":
        return Usd(self.micros + other.micros)

    def __sub__(self, other: "Usd") -> "Usd":
        return Usd(self.micros - other.micros)

    def __neg__(self) -> "Usd":
        return Usd(-self.micros)

    def __bool__(self) -> bool:
        return self.micros != 0


ZERO = Usd(0)
