"""The server of shop.go, with a thread for each connection. Its TLS is OpenSSL's, on the socket."""

import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Shop(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        _, folder, code, *_ = self.path.split("/")
        if folder == "slow":
            time.sleep(2)
        self.send_response(200 if folder == "slow" else int(code))
        self.send_header("Content-Length", "6")
        self.end_headers()
        self.wfile.write(b"secret")

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


ThreadingHTTPServer.request_queue_size = 128
plain = ThreadingHTTPServer(("", 8080), Shop)
threading.Thread(target=plain.serve_forever).start()
encrypted = ThreadingHTTPServer(("", 8443), Shop)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/opt/tls.crt", "/opt/tls.key")
encrypted.socket = context.wrap_socket(encrypted.socket, server_side=True)
encrypted.serve_forever()
