"""Changes, diffs, merges and verdicts as plain values. Nothing here touches a file, a socket or a clock."""
