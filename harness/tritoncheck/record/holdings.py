"""What a server and its models hold, as a record keeps it. None is not known. The rules of `schema.py` apply."""

from pydantic import BaseModel


class Holdings(BaseModel):
    """The server's totals after some number of requests."""

    requests: int
    host_bytes: int
    shared_bytes: int
    gpu_bytes: int | None = None
    descriptors: int | None = None
    threads: int | None = None


class Memory(BaseModel):
    host_bytes: int | None = None  # of one model, with its steps
    gpu_bytes: int | None = None
    server_host_bytes: int | None = None  # of the whole server, beyond an idle one
    server_gpu_bytes: int | None = None
