"""Submits fine-tuning jobs to a graft cluster, follows them, and collects the adapters."""

from graft_client.client import Client
from graft_client.errors import AuthenticationError, GraftError, InputError, JobFailedError, UnreachableError
from graft_client.jobs import Job, Jobs
from graft_client.local import local_cluster

__all__ = [
    "AuthenticationError",
    "Client",
    "GraftError",
    "InputError",
    "Job",
    "JobFailedError",
    "Jobs",
    "UnreachableError",
    "local_cluster",
]
