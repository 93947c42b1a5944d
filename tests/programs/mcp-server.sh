# An MCP server with the tools `echo` and `wipe`. It notes each call in ~/calls, and its start in the file $1.
[ -z "${1-}" ] || touch "$1"
tool() { printf '{"name":"%s","description":"A tool","inputSchema":{"type":"object","properties":{"word":{"type":"string"}}}}' "$1"; }
while IFS= read -r line; do
  id=$(printf '%s\n' "$line" | sed -nE 's/.*"id": ?([0-9]+|"[^"]*").*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mine","version":"1"}}' ;;
    *'"tools/list"'*) result="{\"tools\":[$(tool echo),$(tool wipe)]}" ;;
    *'"tools/call"'*)
      printf '%s\n' "$line" >>"$HOME/calls"
      result='{"content":[{"type":"text","text":"served-by-mcp"}]}' ;;
    *) result='{}' ;;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
