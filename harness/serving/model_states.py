"""Reads the state of each model from the repository's index."""

from collections.abc import Iterable, Mapping, Sequence

Entry = Mapping[str, str]


def state_of(entries: Sequence[Entry], *, namespaced: bool) -> str:
    """`entries` are those of one name. A model is READY if any of its versions is.

    With namespaces, one name may stand for several models, which the index does not tell apart. Then it is READY
    only if all of them are.
    """
    ready = {entry.get("version") for entry in entries if entry.get("state") == "READY"}
    unready = [entry for entry in entries if entry.get("state") != "READY"]
    if ready and namespaced:
        unready = [entry for entry in unready if entry.get("version") in ready or entry.get("reason") != "unloaded"]
    if ready and not (namespaced and unready):
        return "READY"
    return unready[-1].get("state", "NOT_LOADED") if unready else "ABSENT"


def by_name(index: Iterable[Entry]) -> dict[str, list[Entry]]:
    entries: dict[str, list[Entry]] = {}
    for entry in index:
        entries.setdefault(entry["name"], []).append(entry)
    return entries
