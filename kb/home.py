"""Where a knowledge base lives, its settings, and the lock that keeps it to one writer."""

import os
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import IO, Any

from kb.errors import InputError, StorageError
from kb.language import say

LOCK_WAIT_SECONDS = 5.0
REPLACE_PAUSES = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5)  # the seconds between tries to replace a file


@dataclass(frozen=True)
class Settings:
    """The contents of `kb.toml`."""

    repos: tuple[str, ...] = ()  # followed by `kb sync`: "owner/repo", or a URL for another host
    quote_repos: tuple[str, ...] = ()  # other repositories whose threads the bot may quote
    model: str = "ibm-granite/granite-embedding-97m-multilingual-r2"
    device: str = "auto"
    tokenizer: str = "rjieba"
    user_dict: str = ""  # a jieba dictionary, relative to the home
    live: bool = False  # also ask GitHub's issue search, which sends it the public words of the error
    bot_threshold: float = 0.0  # the least confidence of anything that the bot posts
    bot_posts: str = "helpful"  # or "confident": also without an answer, and on maintainers' own issues
    judge_url: str = ""  # an OpenAI-compatible endpoint, which is sent the report and chooses among the fixes
    judge_model: str = ""


@contextmanager
def file_errors(path: Path | str) -> Iterator[None]:
    """Turn the system's refusals (a full disk, no permission) into one sentence."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(
            say(
                "Cannot use {path}: {reason}; check its free space and permissions, then run the command again.",
                path=error.filename or path,
                reason=error.strerror or error,
            )
        ) from error


def replace_file(source: Path, target: Path) -> None:
    """Move `source` over `target`. Windows refuses while a reader or a virus scanner holds either, so try again."""
    for seconds in REPLACE_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file so that readers, and a crash, see either the old one or the whole new one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        replace_file(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _checked(name: str, value: Any, file: Path) -> Any:
    """One setting's value, in the type of its default."""
    defaults = {each.name: each.default for each in fields(Settings)}
    default, where = defaults.get(name), {"name": name, "file": file}
    if name not in defaults:
        names = ", ".join(defaults)
        raise InputError(say("{file} has an unknown setting {name!r}; use {names}.", names=names, **where))
    if isinstance(default, tuple):
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise InputError(say("{name} in {file} must be a list of quoted texts.", **where))
        return tuple(value)
    if isinstance(default, bool) and not isinstance(value, bool):
        raise InputError(say("{name} in {file} must be true or false, without quotes.", **where))
    if isinstance(default, float) and (type(value) not in (int, float) or not 0 <= value <= 1):
        raise InputError(say("{name} in {file} must be a number from 0 to 1.", **where))
    if isinstance(default, str) and not isinstance(value, str):
        raise InputError(say("{name} in {file} must be a quoted text.", **where))
    if name == "bot_posts" and value not in ("helpful", "confident"):
        raise InputError(say('bot_posts in {file} must be "helpful" or "confident".', file=file))
    return value


@dataclass(frozen=True)
class Home:
    """The folder of one knowledge base. Pass the `Home` itself around, since its `path` alone loses `is_found`."""

    path: Path
    is_found: bool = field(default=False, compare=False)  # nobody named it: the current folder has a kb.toml

    @staticmethod
    def locate(path: str | os.PathLike[str] | None = None) -> "Home":
        """`path`, else `KB_HOME`, else the current folder if it has a kb.toml, else the user's data folder."""
        if isinstance(path, Home):
            return path
        if named := path or os.environ.get("KB_HOME"):
            # Not resolved, since a link may be pointed elsewhere later.
            return Home(Path(os.path.abspath(Path(named).expanduser())))  # noqa: PTH100
        from platformdirs import user_data_path

        own = user_data_path("kb", appauthor=False)
        if Path("kb.toml").is_file():
            return Home(Path.cwd(), is_found=Path.cwd() != own)
        return Home(own)

    @staticmethod
    @contextmanager
    def temporary() -> Iterator["Home"]:
        """An empty home that is deleted afterwards."""
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(prefix="kb-", ignore_cleanup_errors=True) as folder:
            home = Home(Path(folder))
            home.corpus.mkdir()
            yield home

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def corpus(self) -> Path:
        return self.path / "corpus"

    @property
    def index(self) -> Path:
        return self.path / "index"

    @property
    def store_file(self) -> Path:
        return self.corpus / "threads.sqlite"

    @property
    def settings_file(self) -> Path:
        return self.path / "kb.toml"

    def exists(self) -> bool:
        return self.corpus.is_dir() or self.settings_file.is_file()

    def _settings_text(self) -> str:
        try:
            with file_errors(self.settings_file):
                return self.settings_file.read_text(encoding="utf-8-sig") if self.settings_file.exists() else ""
        except UnicodeDecodeError:
            raise InputError(say("{file} is not UTF-8; save it in that encoding.", file=self.settings_file)) from None

    def _written_settings(self) -> Settings:
        try:
            values = tomllib.loads(self._settings_text())
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                say("{file} is not valid TOML ({error}); correct that line.", file=self.settings_file, error=error)
            ) from None
        return Settings(**{name: _checked(name, value, self.settings_file) for name, value in values.items()})

    def settings(self) -> Settings:
        """The settings in force. A kb.toml that was merely found may be a stranger's, so it cannot make kb send."""
        written = self._written_settings()
        return replace(written, live=False, judge_url="", judge_model="") if self.is_found else written

    def how_to_allow(self, setting: str) -> str | None:
        """What to tell the user if `settings` holds back "live" or "judge_url". Otherwise None."""
        if not (self.is_found and getattr(self._written_settings(), setting)):
            return None
        return say(
            "{file} sets {setting}, but a file that is merely found in the current folder cannot make kb send "
            "anything. To allow it, name this home with `--home .` or KB_HOME.",
            file=self.settings_file,
            setting=setting,
        )

    def may_keep_live_threads(self) -> bool:
        """A search makes no corpus/ in a folder that only happens to have a kb.toml, such as a clone."""
        return not self.is_found or self.corpus.is_dir()

    def save_setting(self, name: str, value: str | list[str]) -> None:
        """Change one setting, keeping the user's comments and layout."""
        import tomlkit

        document = tomlkit.parse(self._settings_text())
        document[name] = value
        with file_errors(self.settings_file), replacing(self.settings_file) as file:
            file.write(tomlkit.dumps(document).encode())

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the home for one writer. The system frees the lock when its process dies. Not re-entrant."""
        from filelock import FileLock, Timeout

        holder = self.corpus / ".writer"
        lock = FileLock(self.corpus / ".lock", timeout=LOCK_WAIT_SECONDS)
        with file_errors(self.path):
            self.corpus.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                who = holder.read_text(encoding="utf-8") if holder.exists() else "another process"
                raise StorageError(
                    say("The home {home} is being written by {who}; try again when it ends.", home=self.path, who=who)
                ) from None
            try:
                holder.write_text(f"process {os.getpid()} ({Path(sys.argv[0]).name!a})", encoding="utf-8")
                yield
            finally:
                lock.release()
