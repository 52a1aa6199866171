"""What the columns are called when ours and the user's share a name."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Names:
    """Each maps a column's name to its name in the output."""

    given: dict[str, str]
    added: dict[str, str]

    @classmethod
    def of(cls, given: Iterable[str], added: Iterable[str], fixed: Collection[str]) -> "Names":
        """The user's column becomes `input_NAME`. If it is `fixed`, ours becomes `efl_NAME`."""
        theirs, ours = ({name: name for name in names} for names in (given, added))
        taken = {*theirs, *ours}
        for name in [name for name in theirs if name in ours]:
            renamed, prefix = (ours, "efl_") if name in fixed else (theirs, "input_")
            while renamed[name] in taken:
                renamed[name] = prefix + renamed[name]
            taken.add(renamed[name])
        return cls(theirs, ours)

    @property
    def columns(self) -> list[str]:
        return [*self.given.values(), *self.added.values()]

    def row(self, fields: Mapping[str, object], values: Mapping[str, object]) -> dict[str, object]:
        """`values` may also hold new cells for the user's columns."""
        row = {self.given[name]: value for name, value in fields.items()}
        for name, value in values.items():
            row[self.added[name] if name in self.added else self.given[name]] = value
        return row
