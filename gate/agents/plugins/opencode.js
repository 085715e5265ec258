
export const CharterGate = async ({ directory }) => {
  const tell = (event, input, args) =>
    ask(event, { session_id: input.sessionID, cwd: directory, tool_name: input.tool, tool_input: args });
  return {
    "tool.execute.before": async (input, output) => {
      const { deny } = TOOLS.includes(input.tool) ? await tell("before", input, output.args) : {};
      if (deny) throw new Error(deny);
    },
    "tool.execute.after": async (input, output) => {
      const { context } = TOOLS.includes(input.tool) ? await tell("after", input, input.args) : {};
      if (context) output.output += `\n\n${context}`;
    },
    "experimental.chat.system.transform": async (input, output) => {
      const { context } = await tell("system", input);
      if (context) output.system.push(context);
    },
  };
};
