"""Print jndkit's dependencies, and theirs, with the versions installed, as a list for pip."""

from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

Needed = tuple[str, frozenset[str]]  # a package, and the extras that are asked of it


def add_dependencies(package: Needed, found: set[Needed]) -> None:
    found.add(package)
    name, extras = package
    for text in metadata.requires(name) or []:
        requirement = Requirement(text)
        dependency = (canonicalize_name(requirement.name), frozenset(requirement.extras))
        is_installed = any(metadata.distributions(name=dependency[0]))
        if applies(requirement, extras) and is_installed and dependency not in found:
            add_dependencies(dependency, found)


def applies(requirement: Requirement, extras: frozenset[str]) -> bool:
    if requirement.marker is None:
        return True
    return any(requirement.marker.evaluate({"extra": extra}) for extra in {"", *extras})


def listing() -> str:
    found: set[Needed] = set()
    add_dependencies(("jndkit", frozenset({"measures"})), found)
    names = sorted({name for name, _ in found} - {"jndkit"})
    return "".join(f"{name}=={Version(metadata.version(name)).public}\n" for name in names)


if __name__ == "__main__":
    print(listing(), end="")
