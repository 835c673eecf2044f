"""Points from the public record to a file under `private/`."""

from pydantic import BaseModel


class StoredFile(BaseModel):
    file: str  # relative to the run's folder
    sha256: str
    samples: int  # the first ones, if not all fit
