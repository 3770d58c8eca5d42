"""A client for learnd, the online machine-learning server."""

from ._client import Client
from ._errors import LearndError, RejectedError, Rejection, Summary, UnreachableError

__all__ = ["Client", "LearndError", "RejectedError", "Rejection", "Summary", "UnreachableError"]
