"""A chat server on the loopback interface that answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][0]["content"]
        offered, asked = (json.loads(line) for line in prompt.splitlines() if line.startswith("["))
        reply = self.server.reply(asked)
        self.server.seen.append(
            dict(offered=offered, asked=asked, text=f"{prompt}{reply}", headers=str(self.headers))
        )
        if isinstance(reply, str):
            choice = dict(message=dict(role="assistant", content=reply))
            reply = 200, json.dumps(dict(choices=[choice], usage=dict(total_tokens=100)))
        self.send_response(reply[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(reply[1].encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(reply):
    """``reply`` maps the classes asked about to a text, or to a status and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.reply = [], reply
        server.settings = dict(endpoint=f"http://127.0.0.1:{server.server_port}/v1", model="mock")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
