"""A result whose first line is an alarm, where it has one."""

import html

from ..core.results import Shown


class Alarmed(Shown):
    """`alarm` is a sentence if the model's clean accuracy is near chance, and otherwise empty."""

    alarm: str

    def _caption(self, sentences: list[str]) -> str:
        """The alarm is repeated in brief, since a table may be copied without what stands above."""
        if self.alarm:
            sentences = ["Clean accuracy is near chance.", *sentences]
        return " ".join(sentence for sentence in sentences if sentence)

    def __repr__(self) -> str:
        table = super().__repr__()
        return f"{self.alarm}\n{table}" if self.alarm else table

    def _repr_html_(self) -> str:
        table = super()._repr_html_()
        return f"<p><b>{html.escape(self.alarm)}</b></p>{table}" if self.alarm else table
