"""Downloads, against a server on the loopback address."""

import hashlib
import io
import pickle
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from torchvision.datasets import CIFAR10, CIFAR100, MNIST

from benford_research.cli.tools import fetch
from benford_research.core.errors import InputError
from benford_research.datasets.known import downloads
from benford_research.datasets.known.catalog import DATASETS, write_synthetic
from benford_research.datasets.known.downloads import download, unpack
from benford_research.datasets.load import example_data, load_data

OFFICIAL = dict(DATASETS)


def set_downloads(name, files):
    "Enter the data set `name` again, with these `files` as its downloads."
    DATASETS.add(name, replace(OFFICIAL[name], downloads=tuple(files)))(OFFICIAL[name].load())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        if (body := server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        self.send_response(200)
        if server.fault != "no length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if server.fault else body)
        if server.fault == "hang up once":
            server.fault = None
        if server.fault == "stall":
            server.stalled.set()
            server.released.wait(60)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    "A server that stands in for every source, so that no test here can reach a real address."
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.fault = {}, [], None
        server.stalled, server.released = threading.Event(), threading.Event()
        address = f"http://127.0.0.1:{server.server_port}/"
        for name, source in OFFICIAL.items():
            local = [replace(one, url=address + one.url.rpartition("/")[2], checksum=None) for one in source.downloads]
            set_downloads(name, local)
        monkeypatch.setattr(downloads, "RETRIES", 0)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("BENFORD_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("BENFORD_DATA", raising=False)
        monkeypatch.delenv("BENFORD_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()
    for name, source in OFFICIAL.items():
        set_downloads(name, source.downloads)


def publish(server, name, tmp_path):
    "Serve a synthetic copy, packed as the official one is. Returns its fingerprint."
    folder = write_synthetic(name, tmp_path / "original", per_class=3)
    for one in DATASETS[name].downloads:
        file, packed = one.url.rpartition("/")[2], io.BytesIO()
        if one.inside is None:
            packed.write((folder / file).read_bytes())
        elif file.endswith(".zip"):
            with zipfile.ZipFile(packed, "w") as archive:
                for path in folder.glob("*/*"):
                    archive.write(path, path.relative_to(folder))
        else:
            with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
                archive.add(folder / one.to, one.inside or ".")
        server.files[file] = packed.getvalue()
    return load_data(name, data_dir=tmp_path / "original").fingerprint


def visible(root):
    return [path.name for path in root.iterdir() if path.suffix != ".lock"]


def test_addresses_and_checksums_are_torchvisions():
    ours = {name: [(one.url, one.checksum) for one in source.downloads] for name, source in OFFICIAL.items()}
    assert ours["mnist"] == [(MNIST.mirrors[0] + file, f"md5:{md5}") for file, md5 in MNIST.resources]
    assert ours["cifar10"] == [(CIFAR10.url, f"md5:{CIFAR10.tgz_md5}")]
    assert ours["cifar100"] == [(CIFAR100.url, f"md5:{CIFAR100.tgz_md5}")]


@pytest.mark.parametrize("name", [name for name, source in OFFICIAL.items() if source.downloads])
def test_fetch_gives_what_was_published_and_downloads_once(name, server, tmp_path, capsys):
    expected = publish(server, name, tmp_path)
    fetch([name, name], tmp_path / "data")
    assert load_data(name, data_dir=tmp_path / "data").fingerprint == expected
    assert len(server.requests) == len(DATASETS[name].downloads)
    output = capsys.readouterr()
    assert output.out.startswith(name) and DATASETS[name].terms in output.err


def test_only_the_default_folder_is_filled_unasked(server, tmp_path, monkeypatch):
    expected = publish(server, "mnist", tmp_path)
    with pytest.raises(InputError, match="benford fetch mnist --data-dir"):
        load_data("mnist", data_dir=tmp_path / "data")
    for variable, value in ("BENFORD_DATA", str(tmp_path / "data")), ("BENFORD_OFFLINE", "1"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="benford fetch mnist"):
            patch.setenv(variable, value)
            load_data("mnist")
    with pytest.raises(InputError, match="benford fetch isic2019"):
        load_data("isic2019")  # non-commercial, so only on request
    assert example_data("mnist").name == "digits-enlarged"
    assert not server.requests
    assert load_data("mnist").fingerprint == expected and (tmp_path / "cache" / "data" / "MNIST" / "raw").is_dir()


@pytest.mark.parametrize(("name", "fault"), [("mnist", "hang up"), ("fsdd", "hang up"), ("fsdd", "no length")])
def test_half_a_download_is_not_kept(name, fault, server, tmp_path):
    expected, server.fault = publish(server, name, tmp_path), fault
    with pytest.raises(InputError, match="Could not download.*Try again, or put"):
        download(name, tmp_path / "data")
    assert not visible(tmp_path / "data")
    server.fault = None
    download(name, tmp_path / "data")
    assert load_data(name, data_dir=tmp_path / "data").fingerprint == expected


def test_a_broken_download_is_tried_again(server, tmp_path, monkeypatch):
    expected, server.fault = publish(server, "fsdd", tmp_path), "hang up once"
    monkeypatch.setattr(downloads, "RETRIES", 1)
    download("fsdd", tmp_path / "data")
    assert len(server.requests) == 2 and load_data("fsdd", data_dir=tmp_path / "data").fingerprint == expected


def test_downloaded_files_can_be_shared_like_any_others(server, tmp_path):
    publish(server, "mnist", tmp_path)
    (tmp_path / "ordinary").touch()
    modes = {path.stat().st_mode for path in download("mnist", tmp_path / "data").iterdir()}
    assert modes == {(tmp_path / "ordinary").stat().st_mode}


def test_a_killed_download_is_not_taken_for_a_whole_one(server, tmp_path):
    expected, server.fault, root = publish(server, "fsdd", tmp_path), "stall", tmp_path / "data"
    script = (
        "import pickle, sys; from benford_research.datasets.known import downloads\n"
        "downloads.DATASETS['fsdd']  # the official entry comes first, and the local one replaces it\n"
        "entry, root = pickle.load(sys.stdin.buffer); downloads.DATASETS.add('fsdd', entry)(entry.load())\n"
        "assert downloads.DATASETS['fsdd'].downloads == entry.downloads; downloads.download('fsdd', root)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as child:
        child.stdin.write(pickle.dumps((DATASETS["fsdd"], root)))
        child.stdin.close()
        stalled = server.stalled.wait(120)
        child.kill()
    assert stalled and visible(root) == [".fsdd.partial"]
    with pytest.raises(InputError, match="fsdd is not in"):
        load_data("fsdd", data_dir=root)
    server.fault = None
    download("fsdd", root)
    assert load_data("fsdd", data_dir=root).fingerprint == expected and visible(root) == ["fsdd"]


def test_checksums_and_absent_files(server, tmp_path):
    with pytest.raises(InputError, match="Not Found"):
        download("cifar10", tmp_path / "data")
    publish(server, "cifar10", tmp_path)
    source, (body,) = DATASETS["cifar10"], server.files.values()

    def expect(content):
        checksum = f"md5:{hashlib.md5(content).hexdigest()}"
        set_downloads("cifar10", [replace(source.downloads[0], checksum=checksum)])

    expect(body + b"!")
    with pytest.raises(InputError, match="does not match the known hash"):
        download("cifar10", tmp_path / "data")
    expect(body)
    assert download("cifar10", tmp_path / "data").is_dir()


def test_simultaneous_downloads_fetch_once(server, tmp_path):
    publish(server, "fsdd", tmp_path)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(download, ["fsdd"] * 3, [tmp_path / "data"] * 3)) == {tmp_path / "data" / "fsdd"}
    assert len(server.requests) == 1


@pytest.mark.parametrize("trick", ["parent", "absolute", "symbolic link", "hard link"])
def test_an_archive_never_unpacks_outside_its_folder(trick, server, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("as it was")
    packed, link = io.BytesIO(), tarfile.TarInfo("link")
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        if trick.endswith("link"):
            link.type = tarfile.SYMTYPE if trick == "symbolic link" else tarfile.LNKTYPE
            link.linkname = str(outside / "kept")
            archive.addfile(link)
        name = {"parent": "../../../outside/kept", "absolute": str(outside / "kept")}.get(trick, "link")
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    server.files["cifar-10-python.tar.gz"] = packed.getvalue()
    if trick == "absolute":  # the name loses its leading slash, and so lands inside
        assert len(list(download("cifar10", tmp_path / "data").rglob("kept"))) == 1
    else:
        with pytest.raises(InputError, match="outside the destination|is a link"):
            download("cifar10", tmp_path / "data")
        assert not visible(tmp_path / "data")
    assert (outside / "kept").read_text() == "as it was"


def test_nor_does_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../escaped", "")
    with pytest.raises(OSError, match="lacks the expected files"):  # its one file is skipped
        unpack(tmp_path / "bad.zip", tmp_path / "target")
    assert not list(tmp_path.rglob("escaped"))


def test_fetch_leaves_a_wrong_copy_alone(server, tmp_path):
    (tmp_path / "fsdd").mkdir()
    (tmp_path / "fsdd" / "mine.txt").touch()
    with pytest.raises(InputError, match="incomplete or wrongly laid out"):
        fetch(["fsdd"], tmp_path)
    assert visible(tmp_path / "fsdd") == ["mine.txt"] and not server.requests
