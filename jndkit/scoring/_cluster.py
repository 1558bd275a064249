"""Reaching a Dask cluster."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ..core import InputError, first_line

if TYPE_CHECKING:
    from distributed import Client

_TIMEOUT = 10  # seconds


def connected(client: Client | str) -> contextlib.AbstractContextManager[Client]:
    """A client for a `with` block. One that is made from an address is closed afterwards."""
    if not isinstance(client, str):
        return contextlib.nullcontext(client)
    try:
        from distributed import Client

        return Client(client, timeout=_TIMEOUT, set_as_default=False)
    except ImportError:
        raise InputError('A scheduler needs Dask. In a clone, run: pip install ".[dask]"') from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {client} ({first_line(error)}). Check the address."
        ) from None
