"""Commands as the user knows them: named, queued, listed and waited for."""

from truffle_magic.jobs.job import Job
from truffle_magic.jobs.registry import all_jobs, job_named

__all__ = ["Job", "all_jobs", "job_named"]
