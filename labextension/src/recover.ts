/** A run's output goes only to the page that started it. agentnb/notebook/latest_runs.py keeps it for the next. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { CodeCell, type ICodeCellModel } from '@jupyterlab/cells';
import { type IOutput, isDisplayData, isError } from '@jupyterlab/nbformat';
import { type INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import { type Kernel, KernelMessage } from '@jupyterlab/services';
import { Throttler } from '@lumino/polling';

import { cutOff, isEarlier, isLive, otherText, running } from './notices';
import { MIME_TYPE } from './outputs';
import { type Part, Progress } from './progress';

/** Times are the kernel's, in seconds. */
interface CellRun {
  id: string;
  source: string;
  started: number;
  ended: number | null;
  count: number | null;
  outputs: IOutput[];
}

interface Answer {
  now: number;
  order: string[];
  runs: CellRun[];
  parts?: Part[]; // of the run that is going on
}

const PAUSE = 500; // milliseconds between questions
const GONE = ['restarting', 'autorestarting', 'terminating', 'dead'];

export function recoverRuns(app: JupyterFrontEnd, notebooks: INotebookTracker): void {
  const recoveries = new WeakMap<NotebookPanel['context'], Recovery>(); // a second view shares the first's
  notebooks.widgetAdded.connect((_, { context }) => {
    void context.ready.then(() => recoveries.set(context, recoveries.get(context) ?? new Recovery(context)));
  });
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const panel = notebooks.find(candidate => candidate.content === notebook);
    (panel && recoveries.get(panel.context))?.leave(cell.model.id);
  });
  app.commands.commandExecuted.connect((_, { id, result }) => {
    const panel = notebooks.currentWidget;
    if (id === 'docmanager:reload' && panel && panel === app.shell.currentWidget) {
      const reopen = () => {
        const waiting = panel.content.widgets.filter(
          cell => cell instanceof CodeCell && cell.outputArea.future?.isDisposed === false
        );
        recoveries.get(panel.context)?.start(waiting.map(cell => cell.model.id));
      };
      void result.then(() => panel.context.model.dirty || reopen());
    }
  });
}

class Recovery {
  private opened = 0; // by the browser's clock, in milliseconds
  private saved = 0; // when the file that was opened had been written, in seconds
  private since = 0;
  private own = new Set<string>(); // cells that this page has run, and so hears of itself
  private seen = new Set<string>(); // cells that this page has had. One that is gone was deleted
  private shown = new Map<string, number>(); // the start of the run that each cell is shown to be in
  private readonly progress = new Progress();
  private readonly asker = new Throttler(() => this.ask(), { limit: PAUSE, edge: 'trailing' });

  constructor(private readonly context: NotebookPanel['context']) {
    const session = context.sessionContext;
    session.connectionStatusChanged.connect(() => this.ask());
    session.statusChanged.connect((_, status) => GONE.includes(status) && this.endAll());
    session.iopubMessage.connect((_, { parent_header: request }) => {
      // Cells that an earlier page sent may still be waiting their turn, and `%load_ext` among them.
      if (
        'date' in request &&
        request.msg_type === 'execute_request' &&
        Date.parse(request.date) < this.opened
      ) {
        this.askSoon();
      }
    });
    context.disposed.connect(() => this.asker.dispose());
    this.start([]);
  }

  start(own: string[]): void {
    this.opened = Date.now();
    this.saved = Date.parse(this.context.contentsModel?.last_modified ?? '') / 1000;
    this.since = 0;
    this.own = new Set(own);
    this.seen = new Set([...this.context.model.cells].map(cell => cell.id));
    this.shown.clear();
    this.cells.forEach(cell => replaceLive(cell, running())); // saved widgets cannot be drawn again
    this.ask();
    const session = this.context.sessionContext;
    void session.ready.then(() => session.session?.kernel ?? this.endAll());
  }

  leave(id: string): void {
    this.own.add(id);
  }

  private get cells(): ICodeCellModel[] {
    const cells = this.context.isDisposed ? [] : [...this.context.model.cells];
    return cells.filter(cell => cell.type === 'code') as ICodeCellModel[];
  }

  private askSoon(): void {
    this.asker.invoke().catch(() => undefined); // the notebook was closed
  }

  private ask(): void {
    const session = this.context.isDisposed ? null : this.context.sessionContext.session;
    if (session?.kernel?.connectionStatus === 'connected' && session.kernel.status !== 'dead') {
      const question = { notebook: session.id, since: this.since, known: this.progress.known };
      latestRuns(session.kernel, question, answer => this.take(answer));
    }
  }

  private take({ now, order, runs, parts = [] }: Answer): void {
    this.since = now;
    const missed = this.context.isDisposed ? [] : runs.filter(run => !this.own.has(run.id));
    for (const run of missed) {
      const cell = this.cells.find(({ id }) => id === run.id) ?? this.putBack(run, order);
      if (cell && this.isNewer(run, cell)) {
        this.show(run, cell);
      }
    }
    const going = missed.filter(run => !run.ended).map(run => run.id);
    this.cells.filter(({ id }) => !this.own.has(id) && !going.includes(id)).forEach(end);
    this.progress.take(
      this.cells.find(({ id }) => going.includes(id)),
      parts
    );
    if (going.length) {
      this.askSoon();
    }
  }

  /** A cell that was never saved. If the file was written after its run began, the user had deleted it. */
  private putBack({ id, source, started }: CellRun, order: string[]): ICodeCellModel | undefined {
    if (this.seen.has(id) || !order.includes(id) || this.saved > started) {
      return undefined;
    }
    this.seen.add(id);
    const { sharedModel } = this.context.model;
    const above = order.slice(0, order.indexOf(id));
    const index = sharedModel.cells.findLastIndex(cell => above.includes(cell.id)) + 1;
    sharedModel.insertCell(index, { id, cell_type: 'code', source });
    return this.cells.find(cell => cell.id === id);
  }

  private isNewer(run: CellRun, cell: ICodeCellModel): boolean {
    const outputs = cell.outputs.toJSON();
    if (!run.ended) {
      return this.shown.get(run.id) !== run.started;
    }
    if (outputs.some(isLive)) {
      return true;
    }
    const isShown = cell.executionCount === run.count && verdict(outputs) === verdict(run.outputs);
    const isCleared = !outputs.length && cell.executionCount === null;
    // What was cleared or rewritten, and then saved, stays so.
    return !isShown && !(this.saved > run.ended && (isCleared || cell.sharedModel.source !== run.source));
  }

  private show(run: CellRun, cell: ICodeCellModel): void {
    this.shown.set(run.id, run.started);
    const note = cell.sharedModel.source.trim() === run.source.trim() ? [] : [otherText(run.source)];
    cell.clearExecution();
    cell.trusted = true; // as when it is run: all of its output now comes from the kernel
    [...note, ...(run.ended ? run.outputs : [running()])].forEach(output => cell.outputs.add(output));
    cell.executionCount = run.count;
    cell.executionState = run.ended ? 'idle' : 'running';
  }

  private endAll(): void {
    this.cells.forEach(end);
  }
}

/**
 * A busy kernel still answers on its control channel. The server sends this same request there whenever a page
 * connects, so it runs no code and is harmless to a kernel with no agentnb, which gives its usual answer.
 */
function latestRuns(
  kernel: Kernel.IKernelConnection,
  question: { notebook: string; since: number; known: string[] },
  take: (answer: Answer) => void
): void {
  const request = KernelMessage.createMessage<KernelMessage.IInfoRequestMsg>({
    msgType: 'kernel_info_request',
    channel: 'shell',
    session: kernel.clientId,
    username: kernel.username,
    content: {}
  });
  const message = { ...request, channel: 'control', content: { agentnb: question } };
  const future = kernel.sendControlMessage(message as unknown as KernelMessage.IControlMessage, true);
  future.onReply = ({ content }) =>
    take((content as { agentnb?: Answer }).agentnb ?? { now: question.since, order: [], runs: [] });
  future.done.catch(() => undefined); // the kernel has gone
}

/**
 * Execution counts start again in each kernel, so they alone do not tell two runs apart.
 * What the code of a `%%check` displays is left out: it may have cleared that, or sent it to a widget.
 */
function verdict(outputs: IOutput[]): string {
  const run = (output: IOutput) =>
    isDisplayData(output) && MIME_TYPE in output.data ? [output.data['text/plain']].flat() : [];
  const kept = outputs.findIndex(isEarlier); // rerun.ts has put back what follows
  const own = kept < 0 ? outputs : outputs.slice(0, kept);
  return JSON.stringify(own.flatMap(output => (isError(output) ? [output.evalue] : run(output))));
}

function end(cell: ICodeCellModel): void {
  if (replaceLive(cell, cutOff())) {
    cell.executionState = 'idle';
  }
}

function replaceLive(cell: ICodeCellModel, output: IOutput): boolean {
  const positions = [...Array(cell.outputs.length).keys()];
  const live = positions.find(n => isLive(cell.outputs.get(n)));
  if (live !== undefined) {
    cell.outputs.set(live, output);
  }
  return live !== undefined;
}
