"""The folder of `--samples`, which has a file or a folder for each model, under that model's name."""

from pathlib import Path
from urllib.parse import quote, unquote

from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import is_litter


def entries_by_model(folder: Path) -> dict[str, Path]:
    """Finds none in a folder that is not there, since a sign-off may read the settings on another machine."""
    entries: dict[str, Path] = {}
    for entry in sorted(folder.iterdir()) if folder.is_dir() else []:
        if is_litter(entry.name) or entry.name.partition(".")[0] == "README":
            continue
        model = unquote(entry.name if entry.is_dir() else entry.stem)
        if entries.setdefault(model, entry) != entry:
            both = f"{entries[model].name} and {entry.name}"
            raise BadInput(f"{folder} has two entries for {model}: {both}. Put them in one folder of that name.")
    return entries


def entry_name(model: str) -> str:
    """Returns the name of a model's folder. An OpenAI client may name a model `acme/chat`, or anything else."""
    name = quote(model, safe="")
    return f"%2E{name[1:]}" if name.startswith(".") else name
