"""Fitting users' names into a figure, so that no two of them come to look alike."""

from collections.abc import Iterable

_SEPARATORS = " _-/."


def shortened(names: Iterable[str], letters: int) -> dict[str, str]:
    """A label of at most `letters` for each name. Different names get different labels.

    A long name keeps its start, and the place where it parts from the name that is most like it.

    >>> labels = shortened(["pgd_resnet50_linf_eps2", "pgd_resnet50_linf_eps8", "fgsm"], 12)
    >>> list(labels.values())
    ['pgd_…nf_eps2', 'pgd_…nf_eps8', 'fgsm']
    """
    different = list(dict.fromkeys(names))
    taken = {name for name in different if len(name) <= letters}
    labels = {}
    for name in different:
        if len(name) <= letters:
            labels[name] = name
            continue
        others = [other for other in different if other != name]
        label = _cut(name, others, letters)
        number = 1
        while label in taken:  # the names differ in more places than a label can show
            number += 1
            mark = f" #{number}"
            label = _cut(name, others, letters - len(mark)) + mark
        taken.add(label)
        labels[name] = label
    return labels


def _cut(name: str, others: list[str], letters: int) -> str:
    alike = max((_letters_alike(name, other) for other in others), default=0)
    if alike < letters - 1:
        return name[: letters - 1] + "…"

    start = name[: letters // 3] + "…"
    room = letters - len(start)
    if len(name) - room <= alike:
        return start + name[-room:]
    first = alike - (room - 1) // 3  # a few letters lead up to the difference
    return start + name[first : first + room - 1] + "…"


def _letters_alike(first: str, second: str) -> int:
    """How many letters the two have in common, from the start."""
    count = 0
    while count < min(len(first), len(second)) and first[count] == second[count]:
        count += 1
    return count


def on_two_lines(label: str, letters: int) -> str:
    """Break a label that is longer than a line of `letters`, between words if that can be done."""
    if len(label) <= letters:
        return label
    fitting = range(len(label) - letters, letters + 1)
    between_words = [place for place in fitting if label[place - 1] in _SEPARATORS]
    place = min(between_words or fitting, key=lambda place: abs(place - len(label) / 2))
    return f"{label[:place]}\n{label[place:]}"
