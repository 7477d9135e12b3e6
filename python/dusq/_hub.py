"""Archives on the Hugging Face Hub, through its own client, cache and token."""

import errno
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The arguments of the libraries' `from_pretrained` that say how to reach the Hub.
OPTIONS = ("token", "revision", "cache_dir", "local_files_only", "force_download")

_USUAL_FILE = "model.dusq"
_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*(?<!\.dusq))(/(?P<file>.+\.dusq))?", re.ASCII)


def is_name(text: str) -> bool:
    """Whether it is `owner/repo` or `owner/repo/file.dusq`, and no slip in a local path."""
    return _NAME.fullmatch(text) is not None and not os.path.isdir(text.partition("/")[0])


def download(name: str, options: Mapping[str, Any]) -> str:
    """Return the archive's path in the cache. A bare repository stands for its one archive."""

    def missing(reason: str) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, f"No such file, and {reason}", name)

    try:
        import huggingface_hub as hub
        from huggingface_hub import errors
    except ImportError:
        raise missing("a name on the Hub needs: pip install huggingface_hub") from None

    match = _NAME.fullmatch(name)
    assert match
    repo, file = match["repo"], match["file"]
    try:
        try:
            return str(hub.hf_hub_download(repo, file or _USUAL_FILE, **options))
        except errors.LocalEntryNotFoundError:
            if file:
                raise
            # The Hub is out of reach, so the cache has to say what the repository holds.
            cached = {**options, "local_files_only": True, "allow_patterns": "*.dusq"}
            folder = Path(hub.snapshot_download(repo, **cached))
            files = [path.relative_to(folder).as_posix() for path in folder.rglob("*.dusq")]
        except errors.EntryNotFoundError:
            if file:
                raise
            api = hub.HfApi(options.get("endpoint"), options.get("token"))
            files = api.list_repo_files(repo, revision=options.get("revision"))
        archives = sorted(path for path in files if path.endswith(".dusq"))
        if len(archives) == 1:
            return str(hub.hf_hub_download(repo, archives[0], **options))
    except (errors.RepositoryNotFoundError, errors.EntryNotFoundError) as error:
        raise missing(f"the Hub has none: {error}") from error
    if not archives:
        raise missing("that repository on the Hub holds no .dusq file")
    raise missing(f"that repository holds several archives: add one of {archives} to its name")
