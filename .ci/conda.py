"""Install a program from conda-forge: conda.py PACKAGE FOLDER."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(package: str, folder: str) -> None:
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
