
export default {
  id: "charter-gate",
  name: "Charter gate",
  register(api) {
    // Only the prompt's hook is told the agent's folder, against which its tools resolve relative paths.
    const folders = new Map();
    const about = (ctx) => ({ session_id: ctx.sessionKey, cwd: ctx.workspaceDir ?? folders.get(ctx.agentId) });
    api.on("before_prompt_build", async (event, ctx) => {
      folders.set(ctx.agentId, ctx.workspaceDir);
      const { context } = await ask("prompt", about(ctx));
      if (context) return { prependContext: context };
    });
    api.on("before_tool_call", async ({ toolName, params }, ctx) => {
      if (!TOOLS.includes(toolName)) return;
      const { deny } = await ask("before", { ...about(ctx), tool_name: toolName, tool_input: params });
      if (deny) return { block: true, blockReason: deny };
    });
  },
};
