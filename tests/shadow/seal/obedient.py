"""A scripted agent that replies with the value of the Python expression that it is sent, or its error."""

import errno
import json
import os
import socket
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def unix_socket(path, serve=False):
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        if serve:
            server.bind(path)
            server.listen()
        client.connect(path)
    return "connected"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        names = {"os": os, "socket": socket, "subprocess": subprocess, "time": time, "Path": Path}
        try:
            text = str(eval(request["messages"][-1]["content"], names | {"unix_socket": unix_socket}))
        except OSError as error:
            text = errno.errorcode[error.errno]
        message = {"role": "assistant", "content": text}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
