"""One commit of a model on the Hugging Face hub. A failed request never makes a file count as absent."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import httpx2
import huggingface_hub
from huggingface_hub import errors

from graft_client.errors import InputError


class HubModel:
    def __init__(self, model_id: str, revision: str | None) -> None:
        self._id = model_id
        with self._translate_errors("config.json"):
            self._snapshot = Path(
                huggingface_hub.hf_hub_download(model_id, "config.json", revision=revision)
            ).parent
        self.commit = self._snapshot.name
        self._listing = self._load_listing()

    def has_file(self, file: str) -> bool:
        """Downloads nothing."""
        if (self._snapshot / file).exists():
            return True
        if self._listing is not None:
            return file in self._listing
        # For a file that the cache records as absent, the lookup returns a sentinel.
        recorded_absent = (
            huggingface_hub.try_to_load_from_cache(self._id, file, revision=self.commit) is not None
        )
        return (
            not (recorded_absent or huggingface_hub.is_offline_mode())
            and self._request_etag(file) is not None
        )

    def list_directory(self, directory: str, expected_name: str) -> set[str]:
        """Without a listing, the hub can only be asked for a name, which is `expected_name`."""
        candidates = self._listing or {
            f"{directory}/{name}"
            for name in [expected_name, *(path.name for path in self._snapshot.glob(f"{directory}/*"))]
        }
        return {
            file
            for file in candidates
            if str(PurePosixPath(file).parent) == directory and self.has_file(file)
        }

    def fetch_file(self, file: str) -> Path:
        with self._translate_errors(file):
            return Path(huggingface_hub.hf_hub_download(self._id, file, revision=self.commit))

    def request_sha256(self, file: str) -> str | None:
        """None if the file is cached, or if the hub does not name it by its SHA-256."""
        etag = None if (self._snapshot / file).exists() else self._request_etag(file)
        return etag if etag and re.fullmatch("[0-9a-f]{64}", etag) else None

    def _load_listing(self) -> set[str] | None:
        # snapshot_download caches the commit's file list. If it cannot, each file is asked about separately.
        with contextlib.suppress(errors.CachedRepoTreeNotFoundError, httpx2.HTTPError, OSError):
            huggingface_hub.snapshot_download(self._id, revision=self.commit, allow_patterns="config.json")
            return {
                file.path for file in huggingface_hub.get_cached_repo_tree(self._id, revision=self.commit)
            }
        return None

    def _request_etag(self, file: str) -> str | None:
        """None only if the hub states that the commit has no such file."""
        url = huggingface_hub.hf_hub_url(self._id, file, revision=self.commit)
        with self._translate_errors(file), contextlib.suppress(errors.RemoteEntryNotFoundError):
            return huggingface_hub.get_hf_file_metadata(url, retry_on_errors=True).etag or ""
        return None

    @contextlib.contextmanager
    def _translate_errors(self, file: str) -> Iterator[None]:
        try:
            yield
        except (
            errors.RepositoryNotFoundError,
            errors.RevisionNotFoundError,
            errors.RemoteEntryNotFoundError,
            errors.HFValidationError,
        ) as error:
            raise InputError(
                f"the base {self._id} is not a folder, nor a hub model that you may read: {error}"
            ) from None
        except (httpx2.HTTPError, OSError) as error:
            raise InputError(
                f"cannot fetch {file} of the base {self._id}: {error.__cause__ or error}. "
                "To use only the files that are cached, set HF_HUB_OFFLINE=1."
            ) from None
