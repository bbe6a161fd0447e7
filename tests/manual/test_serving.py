"""The recipe for servers, as it stands in the page, behind real servers on the loopback."""

import asyncio
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

import asc_notebook as an
from tests.support.captures import messages
from tests.support.requirements import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="threads join only on Linux")
PAGE = (ROOT / "docs/serving.md").read_text()
RECIPE, SERVER = re.findall(r"```python setup\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, names = tmp_path / "server.py", {"__name__": "server"}
    file.write_text(RECIPE + SERVER)
    exec(compile(RECIPE + SERVER, str(file), "exec"), names)
    yield names
    names["server"].shutdown()
    names["server"].server_close()
    names["keeper"].shutdown()


def post(address, path):
    connection = HTTPConnection(*address, timeout=120)
    connection.request("POST", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def assert_requests(profile, count):
    gelu = profile.ops[profile.ops.name == "aten::gelu"]
    assert gelu.step.tolist() == list(range(count))
    lines = {profile.sources[op.file].split("\n")[op.line - 1] for op in gelu.itertuples()}
    assert [line.split("(")[0] for line in lines] == ["    return net"]
    assert not messages(profile, "error")


def test_a_threaded_server_records_again_and_refuses_wrong_orders(page):
    address = page["server"].server_address
    for count in (3, 2):
        status, text = post(address, "/stop_profile")
        assert (status, "has not begun" in text) == (409, True)
        with ThreadPoolExecutor(2) as clients:
            replies = sorted(clients.map(post, [address] * 2, ["/start_profile"] * 2))
        assert [status for status, _ in replies] == [200, 409]
        assert [post(address, "/predict")[0] for _ in range(count)] == [200] * count
        assert post(address, "/stop_profile")[0] == 200
        assert_requests(an.load("server.npuprof"), count)


@pytest.mark.parametrize("on_the_loop", [True, False])
def test_an_asyncio_server(page, on_the_loop):
    async def handle(reader, writer):
        path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
        route = page["routes"][path]
        route() if on_the_loop and path == "/predict" else await asyncio.to_thread(route)
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
        writer.close()

    async def serve():
        async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
            address = server.sockets[0].getsockname()
            paths = ["/predict", "/start_profile", *["/predict"] * 3, "/stop_profile"]
            with ThreadPoolExecutor(1) as client:
                for path in paths:
                    await asyncio.wrap_future(client.submit(post, address, path))

    asyncio.run(serve())
    assert_requests(an.load("server.npuprof"), 3)
