import socket
from concurrent.futures import ThreadPoolExecutor, wait

from tritoncheck.client import http
from tritoncheck.client.endpoint import Endpoint, Ports


def test_an_own_request_returns_only_once_the_server_has_closed_its_end(slow, monkeypatch):
    monkeypatch.setattr(http, "_SECONDS_TO_HANG_UP", 60)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        endpoint = Endpoint("127.0.0.1", Ports(listener.getsockname()[1], 0, 0), 60, 1000)
        asked = pool.submit(http.own_request, endpoint, "GET", "/v2")
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            assert connection.recv(1) == b"" and not wait([asked], 0.1).done
        assert asked.result().status == 200
