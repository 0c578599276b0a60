"""Claude Code, through claude-agent-sdk."""

import anyio
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

OPTIONS = ClaudeAgentOptions(
    allowed_tools=["Bash", "Read", "Edit"], model="claude-sonnet-4-5", permission_mode="acceptEdits"
)


async def main() -> None:
    async for message in query(prompt="fix add", options=OPTIONS):
        if isinstance(message, ResultMessage):
            print(message.result)


anyio.run(main)
