"""The protocols of agent servers. A response is a whole run, with the tools that it used."""
