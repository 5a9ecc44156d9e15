"""Run as a script: `download.py PREFIX PACKAGE...` installs conda-forge packages."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Client, Gateway, VirtualPackage, install, solve
from rattler.networking.middleware import RetryMiddleware


async def download(prefix: Path, packages: list[str]) -> None:
    cache = Path(os.environ["RATTLER_CACHE_DIR"])
    # Not the default client: the channel is public, so the user's keyring stays closed.
    client = Client([RetryMiddleware(3)])
    records = await solve(
        ["conda-forge"],
        packages,
        gateway=Gateway(cache_dir=cache / "repodata", client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"progress: Downloading {len(records)} packages ({megabytes:.0f} MB)", flush=True)
    await install(records, prefix, cache_dir=cache / "pkgs", client=client, show_progress=False)


if __name__ == "__main__":
    code = 0
    try:
        asyncio.run(download(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's exceptions share no base of their own
        print(" ".join(str(error).split()), flush=True)
        code = 1
    # rattler's threads may still be calling into an interpreter that is shutting down.
    os._exit(code)
