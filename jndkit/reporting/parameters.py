"""Notebook parameters, read as they were meant.

papermill passes `false` and `l2,ssim` as text, and turns `007` into the number 7. So a parameter
can be of any type, whatever its default is.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from ..core import InputError

QUICK_NETWORK = "timm/resnet18.a1_in1k"  # the network of a run with `quick`

_FLAG = TypeAdapter(bool)
_AMOUNT: TypeAdapter[float] = TypeAdapter(Annotated[FiniteFloat, Field(gt=0)])


@dataclasses.dataclass(frozen=True, kw_only=True)
class NotebookParameters:
    """The parameters that notebooks share, as a `parameters` cell or papermill gave them.

    An empty text asks for the default. None means that the notebook lacks the parameter, so that
    its results do not depend on it.

    Parameters
    ----------
    study : str or path
        `"sen2020"`, the name of a data set, or a study folder.
    out : str or path
        The folder that holds the results folders.
    responses : str, path or DataFrame, optional
        The answers. By default they are the study's own.
    measures : str, list or dict, optional
        What to score. By default these are the paper's nine measures.
    network : str or torch.nn.Module, optional
        By default it is the study's own.
    quick : bool
        Use a small network, and leave out the DNN distances.
    download : bool
        Allow the downloads that are made only on request.
    device : str
        `"auto"`, `"cpu"` or a torch device.
    scheduler : str, optional
        The address of a Dask scheduler.
    recompute_attacks : bool
        Run the attacks even where their images are shipped.
    """

    study: Any
    out: Any = "results"
    responses: Any = None
    measures: Any = None
    network: Any = None
    quick: Any = False
    download: Any = False
    device: str = "auto"
    scheduler: Any = None
    recompute_attacks: Any = False

    @classmethod
    def among(cls, variables: Mapping[str, Any]) -> Self:
        """Pick the shared parameters out of a notebook's variables.

        Parameters
        ----------
        variables : mapping
            Usually the notebook's `globals()`.

        Returns
        -------
        NotebookParameters
        """
        shared = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: variables[name] for name in shared if name in variables})


def flag(name: str, value: object) -> bool:
    """Read a parameter that is true or false.

    Parameters
    ----------
    name : str
        The parameter's name, for the error.
    value : object
        Such as `True`, `"false"`, `"yes"` or `0`. None and an empty text are false.

    Returns
    -------
    bool

    Examples
    --------
    >>> flag("quick", "false")
    False
    """
    if str(value).lower() in ("", "none"):
        return False
    try:
        return _FLAG.validate_python(value)
    except ValidationError:
        raise InputError(f"The parameter {name} is {value!r}. Expected true or false.") from None


def amount(name: str, value: object) -> float:
    """Read a parameter that is a positive, finite number.

    Parameters
    ----------
    name : str
        The parameter's name, for the error.
    value : object
        A number, or its text.

    Returns
    -------
    float

    Examples
    --------
    >>> amount("epsilon", "8")
    8.0
    """
    try:
        return _AMOUNT.validate_python(value)
    except ValidationError:
        raise InputError(
            f"The parameter {name} is {value!r}. Expected a positive number."
        ) from None


def names(value: Any) -> Any:
    """Read a parameter that is a list of names.

    Parameters
    ----------
    value : object
        Text such as `l2,ssim`, `l2 ssim` or `["l2", "ssim"]`.

    Returns
    -------
    list of str
        The names. A value that is not text, such as a real list or dict, is returned as it is.

    Examples
    --------
    >>> names("l2 ssim, my measures.py:blurred")
    ['l2', 'ssim', 'my measures.py:blurred']
    """
    if not isinstance(value, str):
        return value
    found = []
    for quoted in value.strip(" []()").split(","):
        part = quoted.strip(" '\"")
        if ":" in part:  # a function in a file, whose path may hold spaces
            found.append(part)
        else:
            found.extend(part.split())
    return found


def text(value: Any) -> Any:
    """Read a parameter that is a name or a path. An empty one is None.

    If papermill has made a number of it, it is the name of the file here that spells that number.
    """
    if isinstance(value, str) and not value.strip():
        return None
    if not isinstance(value, int | float):
        return value

    found = sorted(path.name for path in Path.cwd().iterdir() if _spells(path.name, value))
    if len(found) > 1:
        raise InputError(
            f"papermill read a name as the number {value}, which fits {' and '.join(found)}. Pass "
            "it with -r instead of -p."
        )
    return found[0] if found else str(value)


def _spells(name: str, number: float) -> bool:
    try:
        return float(name) == number
    except ValueError:
        return False
