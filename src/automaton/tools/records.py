"""Names the files that the agent can read and not change, as it sees them from its workspace."""

RECORDS = "../records"
CONVERSATION_FILE = "conversation.md"
FILES_FOLDER = "files"
