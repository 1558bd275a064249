"""Pretrained weights on the Hugging Face hub."""

_WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


def downloaded_file(repository: str) -> str | None:
    """The path of a repository's weights, if they are on this machine. The hub is not asked."""
    from huggingface_hub import try_to_load_from_cache

    for file in _WEIGHTS_FILES:
        found = try_to_load_from_cache(repository, file)
        if isinstance(found, str):  # it has other objects for the ways of not having a file
            return found
    return None


def is_downloaded(repository: str) -> bool:
    return downloaded_file(repository) is not None


def require_reachable(repository: str) -> None:
    """Fail at once if the weights are not on this machine and the hub does not answer.

    The hub's own client would try again for a minute, and print a page about it.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.utils import HfHubHTTPError

    if is_downloaded(repository):
        return
    try:
        get_hf_file_metadata(hf_hub_url(repository, _WEIGHTS_FILES[0]))
    except HfHubHTTPError:
        return  # the hub has answered, and the download will say what else is wrong
