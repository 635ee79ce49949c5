"""A TCP proxy on loopback that cuts its connections at seeded random points."""

import random
import select
import socket
import socketserver
import threading
from contextlib import suppress


class CuttingProxy(socketserver.ThreadingTCPServer):
    """Passes connections from its `port` on to a port of 127.0.0.1. Use it as a context manager.

    Each is cut once the server has sent a number of bytes drawn from `between`. `cuts` counts those. Set `cutting` to
    False to let all through, and call `cut_all` to break every open connection now.
    """

    daemon_threads = True

    def __init__(self, server_port, between=(100, 100_000), seed=0):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.server_port = self.server_address[1], server_port
        self.between, self.cutting, self.cuts = between, True, 0
        self._random, self._clients = random.Random(seed), set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.cut_all()
        self.server_close()

    def cut_all(self):
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def finish_request(self, client, _address):
        left = self._random.randint(*self.between)
        self._clients.add(client)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (sender := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                if sender is client:
                    server.sendall(data)
                elif self.cutting and (left := left - len(data)) < 0:
                    self.cuts += 1
                    client.sendall(data[:left])
                    break
                else:
                    client.sendall(data)
        self._clients.discard(client)
