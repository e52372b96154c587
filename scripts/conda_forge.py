"""conda_forge.py FOLDER SPEC...: makes an environment of conda-forge's packages, without conda."""

import asyncio
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def create(folder: Path, specs: list[str]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # On the same file system, files are linked into place and not copied.
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="download.") as downloads:
        gateway = Gateway(cache_dir=Path(downloads, "index"))
        records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
        await install(records, folder, cache_dir=Path(downloads), execute_link_scripts=True, show_progress=False)


asyncio.run(create(Path(sys.argv[1]).absolute(), sys.argv[2:]))
