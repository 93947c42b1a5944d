"""An ACP agent that uses the hub's memory server through the official MCP SDK, and says what it got."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def use(server):
    env = {variable["name"]: variable["value"] for variable in server["env"]}
    async with Client(
        StdioServerParameters(command=server["command"], args=server["args"], env=env)
    ) as client:
        (tool,) = (await client.list_tools()).tools
        await client.call_tool(
            tool.name, {"action": "set", "key": "k", "value": "kept", "level": 1}
        )
        return (
            (await client.call_tool(tool.name, {"action": "get", "key": "k"}))
            .content[0]
            .text
        )


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for request in map(json.loads, sys.stdin):
    if request["method"] == "session/new":
        said = json.loads(asyncio.run(use(request["params"]["mcpServers"][0])))["value"]
    if request["method"] == "session/prompt":
        update = {
            "sessionUpdate": "agent_message_chunk",
            "content": {"type": "text", "text": said},
        }
        send(method="session/update", params={"update": update})
    send(id=request["id"], result={"sessionId": "s", "stopReason": "end_turn"})
