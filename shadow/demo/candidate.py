"""Serves one of the scripted agents, given its kind and its tools' URL. Shadow starts this in a seal."""

import sys

from aiohttp import web

from shadow.demo.agents import agent_app

if __name__ == "__main__":
    kind, tools_url = sys.argv[1:]
    web.run_app(agent_app(kind, tools_url, think=True), host="127.0.0.1", port=0, print=None)
