"""Which results are the papers' numbered tables and figures. Their files' names tell."""

import re


def label(name: str) -> str:
    """`table2` is "Table 2", and `kamberov_fig1` "Kamberov's Figure 1". Other names have none."""
    found = re.search(r"(?:^|_)(?P<kind>table|fig)(?P<number>\d+)$", name)
    if found is None:
        return ""
    kind = "Table" if found["kind"] == "table" else "Figure"
    if name.startswith("kamberov_"):
        kind = f"Kamberov's {kind}"
    return f"{kind} {found['number']}"
