"""The program that `download` runs. It lists a repository or fetches files, and reports in JSON.

The kernel imports it only to learn its path, so the slow library is imported where it is used.
"""

import io
import json
import sys
from typing import Any

_LOOKUP_SECONDS = 30


def report(**facts: object) -> None:
    sys.stdout.write(json.dumps({"truffle": facts}) + "\n")
    sys.stdout.flush()


def list_files(repository: str) -> None:
    from huggingface_hub import model_info

    files = model_info(repository, files_metadata=True, timeout=_LOOKUP_SECONDS).siblings
    report(sizes={file.rfilename: file.size or 0 for file in files or ()})


def fetch(repository: str, files: dict[str, int], cache: str) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    finished = furthest = 0

    class Progress(tqdm):
        """A file may have two of these: one for bytes received, and one for bytes written."""

        monitor_interval = 0  # No second thread, which could take the SIGINT of a stop.

        def __init__(self, **options: Any) -> None:
            # Every update, or the last one before a stall would never be shown.
            options |= {"disable": False, "file": io.StringIO(), "mininterval": 0, "miniters": 1}
            super().__init__(**options)  # type: ignore[no-untyped-call]

        def display(self, *_: object, **__: object) -> None:
            nonlocal furthest
            furthest = max(furthest, finished + int(self.n))
            report(done=furthest)

    paths = []
    for name, size in files.items():
        paths.append(hf_hub_download(repository, name, cache_dir=cache, tqdm_class=Progress))
        finished += size
    report(path=paths[0])


def explain(error: BaseException) -> tuple[str, str]:
    """The cause, and the way out."""
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    match error:
        case errors.GatedRepoError():
            return "it is gated", "Accept its terms on the Hub, and set HF_TOKEN."
        case errors.RepositoryNotFoundError():
            return "it does not exist, or is private", "Check the name, or set HF_TOKEN."
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set", "Unset it, or name a GGUF file."
        case errors.HfHubHTTPError():
            cause = f"HTTP {error.response.status_code} {error.server_message or ''}"
            return cause, "Try again later, or name a GGUF file."
        case OSError(errno=int()):
            return str(error), "Fix that, or set HF_HOME to another folder."
    return str(error) or type(error).__name__, "Check the connection, or name a GGUF file."


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    try:
        fetch(**order) if "files" in order else list_files(**order)
    except Exception as error:
        cause, advice = explain(error)
        report(cause=cause, advice=advice)
        sys.exit(1)
