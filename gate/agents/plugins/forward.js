// Written by `gate connect`, and removed by `gate disconnect`. It only forwards; the daemon decides.
import { execFile } from "node:child_process";

const [PYTHON, ...ARGS] = __COMMAND__;

// A hook that cannot start must not stop other work. The gate then reviews the write after it is made.
function ask(event, payload) {
  return new Promise((resolve) => {
    const child = execFile(PYTHON, [...ARGS, event], { timeout: 14000 }, (error, out) => {
      resolve(error || !out ? {} : JSON.parse(out));
    });
    child.stdin?.on("error", () => {}).end(JSON.stringify(payload));
  });
}

const TOOLS = __TOOLS__;
