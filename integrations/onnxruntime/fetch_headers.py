"""Installs a package from conda-forge into a prefix, without its dependencies or a conda client."""

import asyncio
import sys

from rattler import MatchSpec, VirtualPackage, install, solve


async def fetch(spec: MatchSpec, prefix: str) -> None:
    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install([r for r in records if spec.matches(r)], prefix, show_progress=False)


asyncio.run(fetch(MatchSpec(sys.argv[1]), sys.argv[2]))
