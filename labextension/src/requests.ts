/** Code that the extension runs in the kernel, with no cell. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { type Kernel, KernelMessage } from '@jupyterlab/services';

export const MAGICS = 'get_ipython().magics_manager.registry.get("AgentMagics")';

type Execution = ReturnType<Kernel.IKernelConnection['requestExecute']>;

/** Run a `%agent` line. Returns what it printed, or throws why it failed. */
export async function command(panel: NotebookPanel, line: string): Promise<string> {
  const why = await whyNotReady(panel, []);
  if (why) {
    throw new Error(`${why} Run the cells above first.`);
  }
  return printed(panel, `get_ipython().run_line_magic("agent", ${JSON.stringify(line)})`);
}

/** What keeps the kernel from running a task with these inputs, if anything does. */
export async function whyNotReady(panel: NotebookPanel, inputs: string[]): Promise<string> {
  // It must not raise, which would take the place of the error that `%agent fix` is for.
  const ask = `getattr(${MAGICS}, "lacking", lambda _: "[]")(${JSON.stringify(JSON.stringify(inputs))})`;
  try {
    const lacking = JSON.parse(await printed(panel, `print(${ask} if ${MAGICS} else "null")`)) as
      string[] | null;
    if (!lacking) {
      return 'This kernel has not loaded agentnb.';
    }
    return lacking.length ? `This kernel has no \`${lacking.join('` or `')}\` yet.` : '';
  } catch {
    return 'This needs a running kernel.';
  }
}

async function printed(panel: NotebookPanel, code: string): Promise<string> {
  const future = execute(panel, code);
  let text = '';
  if (future) {
    future.onIOPub = message => {
      text +=
        KernelMessage.isStreamMsg(message) && message.content.name === 'stdout' ? message.content.text : '';
    };
  }
  const reply = (await future?.done)?.content;
  if (reply?.status === 'ok') {
    return text;
  }
  if (reply && reply.status !== 'error') {
    return printed(panel, code); // it was dropped, as it waited behind a cell that failed
  }
  throw new Error(reply?.evalue ?? 'This needs a running kernel.');
}

export function execute(panel: NotebookPanel, code: string): Execution | undefined {
  const kernel = panel.sessionContext.session?.kernel;
  const future = kernel?.requestExecute({ code, silent: true, stop_on_error: false });
  future?.done.catch(() => undefined); // the kernel has gone
  return future;
}
