"""Downloads programs and Java libraries into the user's cache, once, without root."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from comity.errors import ComityError


def conda_program(package: str, program: str) -> Path:
    """The path of a program from conda-forge, such as `("kubernetes-helm", "helm")`."""

    def install(prefix: Path) -> None:
        # In a thread, because the caller's may already be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install_from_conda(package, prefix)).result()

    return _installed_once(package, install) / "bin" / program


def maven_jars(*coordinates: str) -> list[Path]:
    """The jars of some Maven artifacts and of all that they need at run time."""

    def install(folder: Path) -> None:
        from jgo.maven import MavenContext

        maven = MavenContext(repo_cache=folder / "repository", timeout=60)
        wanted, needed = maven.resolver.resolve(list(map(maven.create_dependency, coordinates)))
        with ThreadPoolExecutor(8) as threads:
            for jar in threads.map(lambda each: each.artifact.resolve(), wanted + needed):
                jar.rename(folder / jar.name)
        shutil.rmtree(maven.repo_cache)

    name = " and ".join(coordinate.partition(":")[2] for coordinate in coordinates)
    return sorted(_installed_once(name, install).glob("*.jar"))


async def _install_from_conda(package: str, prefix: Path) -> None:
    import rattler

    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=system)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def _installed_once(name: str, install: Callable[[Path], None]) -> Path:
    """A conda prefix cannot be moved, so it is built in place under a lock, then marked whole."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "comity" / "tools"
    folder = cache / re.sub(r"[^\w.]+", "-", name).strip("-.")
    whole = folder / ".installed"
    if whole.exists():
        return folder
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / f"{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not whole.exists():
                print(f"Downloading {name} into {cache}", file=sys.stderr)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                install(folder)
                whole.touch()
    except Exception as error:  # Neither library has a base class for its errors.
        cause = " ".join(str(error).split())
        raise ComityError(f"cannot install {name} into {cache}: {cause}") from error
    return folder
