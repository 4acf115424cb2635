"""The host APIs through which PortAudio reaches a card. A card's full name ends with one of them."""

HOST_APIS = {
    "WASAPI": "Windows WASAPI",
    "ASIO": "ASIO",
    "MME": "MME",
    "DirectSound": "Windows DirectSound",
    "WDM-KS": "Windows WDM-KS",
    "ALSA": "ALSA",
    "JACK": "JACK Audio Connection Kit",
}
"""PortAudio's name for each value of `host_api`."""

DEFAULT_HOST_API = "WASAPI"


def parse_host_api(text: str) -> str | None:
    """The key of HOST_APIS that is meant, in either spelling and any letter case."""
    wanted = text.strip().lower()
    return next((key for key, long in HOST_APIS.items() if wanted in (key.lower(), long.lower())), None)


def split_host_api(card: str) -> tuple[str, str | None]:
    """A card's name without its host API, and that API if the name ends with one."""
    name, _, ending = card.rpartition(", ")
    host_api = parse_host_api(ending) if name else None
    return (name, host_api) if host_api else (card, None)
