"""Pack all that an offline site needs into one archive: chart, CRDs, Dockerfile and wheels."""

import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

import click
from packaging.utils import canonicalize_name, parse_wheel_filename

ROOT = Path(__file__).parent.parent
CONSTRAINTS = ROOT / "constraints.txt"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NAME = f"piton-{PROJECT['version']}"
BASE_PYTHON = re.search(r"BASE_IMAGE=python:(3\.\d+)", (ROOT / "Dockerfile").read_text())[1]
MACHINES = ("x86_64", "aarch64")
# Up to glibc 2.28, which openEuler 20.03 has. Pip does not infer the older tags from the newest.
PLATFORMS = ("manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29)))
COPIED = ("Dockerfile", "constraints.txt", "LICENSE")


def pip(failure: str, *args: str | Path) -> None:
    if subprocess.run([sys.executable, "-m", "pip", "--quiet", *args], check=False).returncode:
        raise click.ClickException(failure)


def collect_wheels(wheels: Path, python: str) -> None:
    pip("Could not build Piton's wheel.", "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
    [own] = wheels.iterdir()
    for machine in MACHINES:
        wanted = [
            *(f"--platform={platform}_{machine}" for platform in PLATFORMS),
            f"--python-version={python}",
            "--only-binary=:all:",
            f"--constraint={CONSTRAINTS}",
            own,
        ]
        target = f"Python {python} on {machine}"
        pip(f"Could not fetch the wheels for {target}.", "download", "--dest", wheels, *wanted)
        # Isolated, or the user's own find-links could fill a gap.
        offline = ["--isolated", "--no-index", "--find-links", wheels]
        trial = ["install", "--dry-run", "--ignore-installed", "--target", wheels.parent / "unused"]
        pip(f"The wheels for {target} are incomplete.", *trial, *offline, *wanted)
    check_pinned(set(wheels.iterdir()) - {own})


def check_pinned(wheels: set[Path]) -> None:
    pinned = map(canonicalize_name, re.findall(r"^([\w.-]+)==", CONSTRAINTS.read_text(), re.M))
    if loose := {parse_wheel_filename(wheel.name)[0] for wheel in wheels} - set(pinned):
        raise click.ClickException(f"Pin {', '.join(sorted(loose))} in {CONSTRAINTS.name}.")


def pack(directory: Path, archive: Path) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        member.mode = 0o755 if member.isdir() else 0o644
        return member

    # Links are followed: the chart's files/crds is one.
    with tarfile.open(archive, "w:gz", dereference=True) as tar:
        tar.add(directory, directory.name, filter=anonymous)


def write_checksums(target: Path, files: list[Path]) -> None:
    """As `sha256sum --check` reads them."""
    lines = (
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(target.parent)}\n"
        for file in files
    )
    target.write_text("".join(lines))


@click.command(help=__doc__)
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), default=ROOT / "dist")
@click.option("--python", default=BASE_PYTHON, show_default=True, help="That of the base image.")
def main(output: Path, python: str) -> None:
    archive = output / f"{NAME}-bundle.tar.gz"
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, NAME)
        for directory in ("crds", "docs"):
            shutil.copytree(ROOT / directory, bundle / directory)
        for name in COPIED:
            shutil.copy(ROOT / name, bundle)
        pack(ROOT / "charts" / "piton", bundle / f"{NAME}.tgz")
        collect_wheels(bundle / "wheels", python)
        write_checksums(bundle / "SHA256SUMS", sorted(filter(Path.is_file, bundle.rglob("*"))))
        output.mkdir(parents=True, exist_ok=True)
        pack(bundle, archive)
    write_checksums(output / f"{archive.name}.sha256", [archive])
    click.echo(archive)


if __name__ == "__main__":
    main()
