"""What the sdist and the wheel contain."""

import email
import tarfile
import zipfile

from packaging.requirements import Requirement

import asc_notebook as an

NAME = f"asc_notebook-{an.__version__}"
PREBUILT = "labextension/prebuilt/"


def test_the_sdist_is_the_repository_and_nothing_else(distributions, tracked):
    with tarfile.open(distributions[0]) as sdist:
        names = {name.removeprefix(f"{NAME}/") for name in sdist.getnames()}
    assert names == {*tracked, "PKG-INFO"}


def test_the_wheel_is_the_package_and_the_built_extension(distributions, tracked):
    extension = f"{NAME}.data/data/share/jupyter/labextensions/asc-notebook/"
    shipped = [name for name in tracked if name.startswith(("asc_notebook/", PREBUILT))]
    metadata = ("METADATA", "WHEEL", "RECORD", "entry_points.txt", "licenses/LICENSE")
    assert distributions[1].name == f"{NAME}-py3-none-any.whl"
    with zipfile.ZipFile(distributions[1]) as wheel:
        assert set(wheel.namelist()) == {
            *(name.replace(PREBUILT, extension) for name in shipped),
            f"{NAME}.data/data/etc/jupyter/jupyter_server_config.d/asc-notebook.json",
            *(f"{NAME}.dist-info/{name}" for name in metadata),
        }


def test_only_an_extra_asks_for_torch(distributions):
    with zipfile.ZipFile(distributions[1]) as wheel:
        metadata = email.message_from_bytes(wheel.read(f"{NAME}.dist-info/METADATA"))
    requirements = map(Requirement, metadata.get_all("Requires-Dist"))
    assert {r.name: str(r.marker) for r in requirements if "torch" in r.name} == {
        "torch": 'extra == "torch"',
        "torch-npu": 'extra == "npu"',
    }
