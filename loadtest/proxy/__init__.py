"""The proxy's speed and memory, beside nginx and a bare aiohttp relay. All load stays on loopback."""
